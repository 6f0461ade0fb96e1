"""The far end of the pipes that bench/transfer.js compares with. It runs the code that it is sent.

A request is a line of JSON and the bytes that become `given`. A reply is its own size, the time of
the code in ms, and whatever the code left in `reply`.
"""

import json
import mmap
import os
import socket
import struct
import sys
from time import perf_counter
from typing import Any

HEAD = struct.Struct(">Id")


def copy_to_child(data: bytes) -> None:
    """The least that gives another process a copy of its own: one socket, and huge pages."""
    ours.sendall(struct.pack(">I", len(data)))
    ours.sendall(data)
    ours.recv(1)


def take_copies(source: socket.socket) -> None:
    while head := source.recv(4):
        with mmap.mmap(-1, struct.unpack(">I", head)[0], mmap.MAP_PRIVATE) as memory:
            memory.madvise(mmap.MADV_HUGEPAGE)
            source.recv_into(memory, len(memory), socket.MSG_WAITALL)
            source.send(b"!")


ours, theirs = socket.socketpair()
if os.fork() == 0:
    ours.close()
    take_copies(theirs)
    os._exit(0)

names: dict[str, Any] = {"copy_to_child": copy_to_child}
while line := sys.stdin.buffer.readline():
    request = json.loads(line)
    names["given"] = sys.stdin.buffer.read(request["size"])
    started = perf_counter()
    exec(request["code"], names)
    took_ms = (perf_counter() - started) * 1000
    reply = names.pop("reply", b"")
    sys.stdout.buffer.write(HEAD.pack(HEAD.size + len(reply), took_ms))
    sys.stdout.buffer.write(reply)
    sys.stdout.buffer.flush()
