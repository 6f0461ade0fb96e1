"""The namespaces, folders and limits of one kernel."""

import fcntl
import os
import resource
import signal
import socket
import struct
from contextlib import suppress

from ..channel import Message
from . import linux
from .seccomp import build_filter

WORKING_FOLDER = "/work"

_NAMESPACES = (
    linux.NEW_USERS | linux.NEW_MOUNTS | linux.NEW_PIDS | linux.NEW_IPC | linux.NEW_NETWORK
)
_USER = 1000
_ENTRY_BYTES = 4096
_MAX_OPEN_FILES = 1024
_MAX_TERMINALS = 16
# The supervisor, and a spare that is being replaced by another.
_OWN_PROCESSES = 3

_NOBODY = 65534


class Jail:
    def __init__(self, limits: Message) -> None:
        self.max_processes: int | None = limits["processes"] + _OWN_PROCESSES
        self._disk_bytes = limits["diskMb"] << 20
        self._filter = build_filter()
        self._owner = (os.getuid(), os.getgid())

    def fork(self) -> int:
        """The child is pid 1 of its namespaces, and must call `lock` before all else."""
        return linux.clone(_NAMESPACES)

    def lock(self) -> None:
        user, group = self._owner
        write_file("/proc/self/setgroups", "deny")
        write_file("/proc/self/uid_map", f"{_USER} {user} 1")
        write_file("/proc/self/gid_map", f"{_USER} {group} 1")
        self._mount_folders()
        _raise_loopback()

        if self.max_processes:
            # Counted for each user namespace, so for each kernel.
            _limit(resource.RLIMIT_NPROC, self.max_processes)
        _limit(resource.RLIMIT_NOFILE, _MAX_OPEN_FILES)
        _limit(resource.RLIMIT_CORE, 0)

        # A new user namespace gave this process every capability in it.
        linux.drop_capabilities()
        linux.set_dumpable(False)
        linux.filter_system_calls(self._filter)

    def _mount_folders(self) -> None:
        inert = linux.MS_NOSUID | linux.MS_NODEV
        linux.mount("proc", "/proc", "proc", inert | linux.MS_NOEXEC)

        # One file system behind all three, so that they share the limit.
        size = f"size={self._disk_bytes},nr_inodes={self._disk_bytes // _ENTRY_BYTES}"
        linux.mount("tmpfs", "/run", "tmpfs", inert, size)
        for target in (WORKING_FOLDER, "/tmp", "/dev/shm"):
            source = f"/run/{os.path.basename(target)}"
            os.mkdir(source)
            linux.mount(source, target, "", linux.MS_BIND)
        # Its own pseudo-terminals. A system that has none to give can still run code.
        with suppress(OSError):
            terminals = f"newinstance,ptmxmode=0666,max={_MAX_TERMINALS}"
            linux.mount(
                "devpts", "/dev/pts", "devpts", linux.MS_NOSUID | linux.MS_NOEXEC, terminals
            )
        os.chdir(WORKING_FOLDER)


def write_file(path: str, text: str) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, text.encode())
    finally:
        os.close(descriptor)


def _limit(kind: int, value: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    allowed = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
    resource.setrlimit(kind, (allowed, allowed))


def _raise_loopback() -> None:
    """The kernel's own, so that a cell can talk to a server that it started."""
    set_flags, up = 0x8914, 1
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


def leave_root(private_paths: list[str]) -> None:
    """Makes a root host's fork server `nobody`, as root is exempt from a process limit.

    `private_paths` stay readable, as they would be for a host that is an ordinary user.
    """
    # Bubblewrap covers parts of a root's /proc, and Linux then lets no kernel mount its own.
    linux.mount("proc", "/proc", "proc", linux.MS_NOSUID | linux.MS_NODEV | linux.MS_NOEXEC)
    for path in private_paths:
        # Where the file system cannot do this, only what anyone may read is readable.
        with suppress(OSError):
            _show_as_nobodys(path)

    os.setgroups([])
    os.setresgid(_NOBODY, _NOBODY, _NOBODY)
    os.setresuid(_NOBODY, _NOBODY, _NOBODY)
    # Changing user cleared this, and without it a kernel could not write its own id maps.
    linux.set_dumpable(True)


def _show_as_nobodys(path: str) -> None:
    owner = os.stat(path)
    holder = linux.clone(linux.NEW_USERS)
    while holder == 0:
        signal.pause()
    try:
        write_file(f"/proc/{holder}/uid_map", f"{owner.st_uid} {_NOBODY} 1")
        write_file(f"/proc/{holder}/gid_map", f"{owner.st_gid} {_NOBODY} 1")
        with open(f"/proc/{holder}/ns/user") as namespace:
            linux.remount_with_owners(path, namespace.fileno())
    finally:
        os.kill(holder, signal.SIGKILL)
        os.waitpid(holder, 0)
