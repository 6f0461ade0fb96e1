"""Linux's system calls that the standard library lacks. Any system can import this."""

import ctypes
import os
import signal
import struct
from contextlib import suppress

# PyDLL keeps the interpreter's lock, so a cloned child wakes up holding it.
_libc = ctypes.PyDLL(None, use_errno=True)

ARCHITECTURES = ("x86_64", "aarch64")
MACHINE = os.uname().machine

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NETWORK = (1 << bit for bit in (17, 27, 28, 29, 30))
MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_BIND = 2, 4, 8, 4096

_SET_DUMPABLE, _SET_SECCOMP, _DROP_FROM_BOUNDING_SET, _SET_NO_NEW_PRIVILEGES = 4, 22, 24, 38
_SET_SUBREAPER = 36
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000


def _call(name: str, *arguments: int | bytes | None) -> int:
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, name)(*widened)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}{arguments[:3]}: {os.strerror(number)}")
    return result


def clone(namespaces: int) -> int:
    """Forks into new namespaces in one step. No fork handler runs, so have only one thread."""
    number = {"x86_64": 56, "aarch64": 220}[MACHINE]
    return _call("syscall", number, namespaces | signal.SIGCHLD, 0, 0, 0, 0)


def mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    _call("mount", source.encode(), target.encode(), kind.encode(), flags, options.encode())


def remount_with_owners(path: str, user_namespace: int) -> None:
    """Covers a mount with a copy whose files' owners are mapped through the namespace."""
    open_tree_clone, id_map, from_descriptor = 1, 0x100000, 4
    target = os.fsencode(path)
    tree = _call("syscall", _OPEN_TREE, _AT_FDCWD, target, open_tree_clone | _AT_RECURSIVE)
    try:
        change = struct.pack("4Q", id_map, 0, 0, user_namespace)
        _call("syscall", _MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH, change, len(change))
        _call("syscall", _MOVE_MOUNT, tree, b"", _AT_FDCWD, target, from_descriptor)
    finally:
        os.close(tree)


def set_dumpable(dumpable: bool) -> None:
    """A process that is not dumpable cannot be traced, or read through /proc, by its own user."""
    _call("prctl", _SET_DUMPABLE, int(dumpable), 0, 0, 0)


def become_guest() -> None:
    """Unlike its supervisor a runner is open to its own user, and dies first if memory runs out."""
    set_dumpable(True)
    with suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
        file.write(b"1000")


def adopt_orphans() -> None:
    _call("prctl", _SET_SUBREAPER, 1, 0, 0, 0)


def drop_capabilities() -> None:
    """All of them, for good: no program that is started later gains any."""
    _call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    capability = 0
    while _libc.prctl(_DROP_FROM_BOUNDING_SET, capability, 0, 0, 0) == 0:
        capability += 1
    version_3 = 0x20080522
    _call("capset", struct.pack("Ii", version_3, 0), bytes(24))


def filter_system_calls(program: bytes) -> None:
    instructions = ctypes.create_string_buffer(program, len(program))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    filter_mode = 2
    _call("prctl", _SET_SECCOMP, filter_mode, header, 0, 0)
