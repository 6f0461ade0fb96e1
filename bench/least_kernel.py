"""The least work that lies under a kernel's confinement, limits and undo. None of it is ours.

It has a jail, a supervisor that passes bytes on and reads what the kernel uses, and a runner that
answers short messages and forks a checkpoint between them. Its filter allows every call, and it
enforces nothing, so it must be given no code but the benchmark's.

`least_kernel.py PATH` serves one to each connection on that socket. With `--duties`, it also takes
the looks that docs/reference/cells.md promises of every cell, and does nothing about what it finds.
"""

import ast
import ctypes
import fcntl
import gc
import json
import os
import resource
import select
import signal
import socket
import struct
import sys
from typing import Any, NoReturn

CLONE, SECCOMP = {"x86_64": (56, 317), "aarch64": (220, 277)}[os.uname().machine]
ALL_NAMESPACES, MS_BIND = 0x78020000, 4096
DIE_WITH_PARENT, SET_DUMPABLE, DROP_CAPABILITY, NO_NEW_PRIVILEGES = 1, 4, 24, 38
LULL_SECONDS, LOOK_MS = 0.005, 2000
HAS_DUTIES, REHEARSES = "--duties" in sys.argv, "--rehearse" in sys.argv

OWNER = {"setgroups": "deny", "uid_map": f"0 {os.getuid()} 1", "gid_map": f"0 {os.getgid()} 1"}
MOUNTS = [
    (b"proc", b"/proc", b"proc", 0),
    (b"tmpfs", b"/run", b"tmpfs", 0),
    *((b"/run", target, None, MS_BIND) for target in (b"/tmp", b"/dev/shm", b"/mnt")),
    (b"devpts", b"/dev/pts", b"devpts", 0),
]
ALLOW_ALL = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
FILTER = struct.pack("HP", 1, ctypes.addressof(ALLOW_ALL))
RAISE_LOOPBACK = (0x8914, struct.pack("16sH22x", b"lo", 1))
NO_CAPABILITIES = (struct.pack("Ii", 0x20080522, 0), bytes(24))

libc = ctypes.PyDLL(None)
capset, fork, mount, prctl, syscall = libc.capset, libc.fork, libc.mount, libc.prctl, libc.syscall


def serve(path: str) -> None:
    """Returns when stdin ends."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(256)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    print(flush=True)
    while 0 not in select.select([0, listener.fileno()], [], [])[0]:
        host = listener.accept()[0].detach()
        if syscall(CLONE, ALL_NAMESPACES | signal.SIGCHLD, 0, 0, 0, 0) == 0:
            make_jail()
            supervise(host)
        os.close(host)


def make_jail() -> None:
    prctl(DIE_WITH_PARENT, signal.SIGKILL)
    for name, text in OWNER.items():
        os.write(os.open(f"/proc/self/{name}", os.O_WRONLY), text.encode())
    failed = any(mount(*each, None) for each in MOUNTS)
    fcntl.ioctl(libc.socket(socket.AF_UNIX, socket.SOCK_DGRAM, 0), *RAISE_LOOPBACK)
    resource.setrlimit(resource.RLIMIT_NPROC, (64, 64))

    capability = prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    while prctl(DROP_CAPABILITY, capability, 0, 0, 0) == 0:
        capability += 1
    if (
        failed
        or capset(*NO_CAPABILITIES)
        or prctl(SET_DUMPABLE, 0)
        or syscall(SECCOMP, 1, 0, FILTER)
    ):
        sys.exit("this machine refuses a jail")


def supervise(host: int) -> NoReturn:
    (inbound, to_runner), (from_runner, outbound), (printed, output) = (os.pipe() for _ in range(3))
    if fork() == 0:
        os.dup2(output, 1)
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        run_cells(inbound, outbound)
    os.close(outbound)

    poller, targets = select.poll(), {host: to_runner, from_runner: host, printed: host}
    for source in targets:
        poller.register(source, select.POLLIN)
    while True:
        for source, _ in (ready := poller.poll(LOOK_MS)):
            if not os.write(targets[source], os.read(source, 65536)):
                os._exit(0)
        if not ready:
            read_usage()


def read_usage() -> list[tuple[int, int]]:
    """Each process's CPU time and memory."""
    usage = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            fields = file.read(1024).split()
        usage.append((int(fields[13]) + int(fields[14]), int(fields[23])))
    return usage


def run_cells(inbound: int, outbound: int) -> NoReturn:
    def echo(n: int) -> object:
        os.write(outbound, json.dumps({"echo": {"n": n}}).encode())
        return json.loads(os.read(inbound, 65536))["value"]

    names, checkpoint, has_run = {"echo": echo}, 0, False
    while True:
        is_lull = not select.select([inbound], [], [], LULL_SECONDS)[0]
        if is_lull and has_run:
            checkpoint = renew(checkpoint)
        if is_lull and REHEARSES:
            # This copies the pages that a cell writes to, which the fork has left shared.
            answer(json.loads('{"code": "1 + 1"}'), {})
        request = json.loads(os.read(inbound, 65536))
        if has_run and not is_lull:
            checkpoint = renew(checkpoint)
        os.write(outbound, answer(request, names))
        has_run = "code" in request


def renew(old: int) -> int:
    if old:
        os.kill(old, signal.SIGKILL)
    pid: int = fork()
    while pid == 0:
        prctl(DIE_WITH_PARENT, signal.SIGKILL)
        signal.pause()
    return pid


def answer(request: dict[str, str], names: dict[str, Any]) -> bytes:
    if "code" not in request:
        sys.stdout = sys.stderr = open(1, "w", closefd=False)  # noqa: SIM115
        return json.dumps({"files": os.listdir("/mnt")}).encode()

    tree: Any = ast.parse(request["code"])
    last = ast.Expression(tree.body.pop().value)
    if tree.body:
        exec(compile(tree, "<cell>", "exec"), names)
    value = eval(compile(last, "<cell>", "eval"), names)
    return json.dumps({"value": repr(value), **(look_around() if HAS_DUTIES else {})}).encode()


def look_around() -> dict[str, object]:
    """For files to flush, files to report, and whatever a checkpoint would lack."""
    sys.stdout.flush()
    return {
        "files": os.listdir("/mnt") + os.listdir("/tmp"),
        "descriptors": os.stat("/proc/self/fd").st_size,
        "threads": os.stat("/proc/self/task").st_nlink,
        "processes": sum(map(str.isdigit, os.listdir("/proc"))),
    }


if __name__ == "__main__":
    serve(sys.argv[1])
