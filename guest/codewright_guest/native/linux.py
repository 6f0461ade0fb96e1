"""Linux's system calls that the standard library lacks. Any system can import this."""

import ctypes
import os
import signal
import struct
from contextlib import suppress

from .call_numbers import NUMBERS

# PyDLL keeps the interpreter's lock, so a cloned child wakes up holding it.
_libc = ctypes.PyDLL(None, use_errno=True)

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NETWORK = (1 << bit for bit in (17, 27, 28, 29, 30))
SAME_PARENT = 1 << 15
MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_BIND, MS_REC = 2, 4, 8, 4096, 16384
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x100, 0x1000, 0x8000

_SET_PARENT_DEATH_SIGNAL, _SET_DUMPABLE, _DROP_FROM_BOUNDING_SET = 1, 4, 24
_SET_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 36, 38


def _call(name: str, *arguments: int | bytes | None) -> int:
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, name)(*widened)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}{arguments[:3]}: {os.strerror(number)}")
    return result


def system_call(name: str, *arguments: int | bytes | None) -> int:
    try:
        return _call("syscall", NUMBERS[name], *arguments)
    except OSError as error:
        raise OSError(error.errno, f"{name}: {os.strerror(error.errno or 0)}") from None


def clone(flags: int) -> int:
    """Forks, as into new namespaces. No fork handler runs, so have only one thread."""
    return system_call("clone", flags | signal.SIGCHLD, 0, 0, 0, 0)


def mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    _call("mount", source.encode(), target.encode(), kind.encode(), flags, options.encode())


def remount_with_owners(path: str, user_namespace: int) -> None:
    """Covers a mount with a copy whose files' owners are mapped through the namespace."""
    open_tree_clone, id_map, from_descriptor = 1, 0x100000, 4
    target = os.fsencode(path)
    tree = system_call("open_tree", AT_FDCWD, target, open_tree_clone | _AT_RECURSIVE)
    try:
        change = struct.pack("4Q", id_map, 0, 0, user_namespace)
        system_call("mount_setattr", tree, b"", AT_EMPTY_PATH, change, len(change))
        system_call("move_mount", tree, b"", AT_FDCWD, target, from_descriptor)
    finally:
        os.close(tree)


def new_inotify() -> int:
    return _call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)


def add_watch(inotify: int, path: str, events: int) -> int:
    return _call("inotify_add_watch", inotify, os.fsencode(path), events)


def set_dumpable(dumpable: bool) -> None:
    """A process that is not dumpable cannot be traced, or read through /proc, by its own user."""
    _call("prctl", _SET_DUMPABLE, int(dumpable), 0, 0, 0)


def become_guest() -> None:
    """Unlike its supervisor a runner is open to its own user, and dies first if memory runs out."""
    set_dumpable(True)
    die_first()


def die_first() -> None:
    with suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
        file.write(b"1000")


def die_with_parent() -> None:
    _call("prctl", _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)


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


def filter_system_calls(program: bytes, flags: int = 0) -> int:
    """Gives the descriptor that `flags` ask for, if any."""
    instructions = ctypes.create_string_buffer(program, len(program))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    set_filter = 1
    return system_call("seccomp", set_filter, flags, header)
