"""The far end of the pipes that bench/transfer.js compares with. It runs the code that it is sent.

A request is a line of JSON and the bytes that become `given`. A reply is its own size, the time of
the code in ms, and whatever the code left in `reply`.
"""

import json
import mmap
import os
import pickle
import socket
import struct
import sys
from itertools import accumulate, pairwise
from time import perf_counter
from typing import Any

HEAD = struct.Struct(">Id")
SIZES_BYTES = 4096


def copy_to_child(value: object) -> None:
    """The least that gives another process a copy of its own: a pickle, a socket and huge pages."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
    parts = [memoryview(pickled), *(each.raw() for each in buffers)]
    ours.sendall(json.dumps([len(part) for part in parts]).encode().ljust(SIZES_BYTES))
    for part in parts:
        ours.sendall(part)
    ours.recv(1)


def take_copies(source: socket.socket) -> None:
    while head := source.recv(SIZES_BYTES, socket.MSG_WAITALL):
        ends = list(accumulate(json.loads(head), initial=0))
        memory = mmap.mmap(-1, ends[-1], mmap.MAP_PRIVATE)
        memory.madvise(mmap.MADV_HUGEPAGE)
        source.recv_into(memory, len(memory), socket.MSG_WAITALL)
        parts = [memoryview(memory)[start:end] for start, end in pairwise(ends)]
        copy = pickle.loads(parts[0], buffers=parts[1:])
        source.send(b"!")
        del copy, parts, memory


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
