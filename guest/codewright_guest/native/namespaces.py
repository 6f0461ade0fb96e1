"""The jail of namespaces: those of one kernel, within bubblewrap's, and its folders and limits."""

import errno
import fcntl
import os
import resource
import signal
import socket
import struct
import sys
from contextlib import suppress

from ..channel import Message
from ..supervisor.processes import NamespaceProcesses, all_pids
from ..supervisor.runner_process import RunnerProcess, RunnerSetting
from ..supervisor.supervisor import Supervisor
from ..supervisor.watchdog import Watchdog
from . import baseline, linux
from .jail import (
    MAX_TERMINALS,
    SPARES,
    Jail,
    fail_self_test,
    limit,
    limit_files,
    require_all,
    status_of,
)
from .seccomp import ALLOW, REFUSE, Argument, build_filter, fail

_WORKING_FOLDER = "/work"
_OWN_FOLDERS = (_WORKING_FOLDER, "/tmp", "/dev/shm")

_NAMESPACES = (
    linux.NEW_USERS | linux.NEW_MOUNTS | linux.NEW_PIDS | linux.NEW_IPC | linux.NEW_NETWORK
)
_USER = 1000
_ENTRY_BYTES = 4096

_NOBODY = 65534

_LIMITS_PROCESSES, _FAILED, _NO_PROCESS_LIMIT = 0, 1, 2

_SPARING_SUPERVISOR = Argument(0).is_in([1], REFUSE)
_USUAL_FAMILIES = Argument(0).is_in(
    [socket.AF_UNIX, socket.AF_INET, socket.AF_INET6], ALLOW
) + fail(errno.EAFNOSUPPORT)
_RULES = {
    **dict.fromkeys(("prlimit64", "sched_setattr", "sched_setscheduler"), _SPARING_SUPERVISOR),
    **dict.fromkeys(("socket", "socketpair"), _USUAL_FAMILIES),
    "setpriority": Argument(1).is_in([1], REFUSE),
}


class NamespaceJail(Jail):
    """Each kernel's supervisor is pid 1 of its namespaces."""

    def __init__(self, settings: Message) -> None:
        if os.getuid() == 0:
            _leave_root(settings["privatePaths"])
        self._limits: Message = settings["limits"]
        self._baselines: Message = settings.get("baselines", {})
        self._has_overlay = False
        # The name of the one that this kernel has as an overlay.
        self._overlay = ""
        self._filter = build_filter(_RULES)
        self._owner = (os.getuid(), os.getgid())
        covered = tuple(f"{folder}/" for folder in (*_OWN_FOLDERS, "/run"))
        self._covered_mounts = [path for path in settings["mounts"] if path.startswith(covered)]

    def self_test(self) -> None:
        pid = self.fork()
        if pid == 0:
            try:
                self._lock()
                _check_confinement()
                os._exit(_LIMITS_PROCESSES if _process_limit_works() else _NO_PROCESS_LIMIT)
            except BaseException as error:
                print(error, file=sys.stderr, flush=True)
            finally:
                os._exit(_FAILED)

        outcome = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if outcome not in (_LIMITS_PROCESSES, _NO_PROCESS_LIMIT):
            fail_self_test()
        self.limits_processes = outcome == _LIMITS_PROCESSES
        self._has_overlay = bool(self._baselines) and self._overlay_works()

    def _overlay_works(self) -> bool:
        if (pid := self.fork()) == 0:
            try:
                self._overlay = "probe"
                self._lock()
                baseline.check_probe(_WORKING_FOLDER)
                os._exit(0)
            finally:
                os._exit(_FAILED)
        return os.waitpid(pid, 0)[1] == 0

    def confine_server(self) -> None:
        """Bubblewrap has done so."""

    def fork(self) -> int:
        return linux.clone(_NAMESPACES)

    def serve(self, connection: socket.socket) -> None:
        if self._has_overlay:
            self._overlay = baseline.read_name(connection)
        # Where Linux shares the CPU by session first, a kernel then gets one share in all.
        os.setsid()
        self._lock()
        processes = NamespaceProcesses()
        runner = RunnerProcess(RunnerSetting(_WORKING_FOLDER, self._limits["memoryMb"], processes))

        watchdog = Watchdog(processes, self._limits)
        if self._baselines and not self._has_overlay and (name := baseline.read_name(connection)):
            baseline.copy_baseline(f"{self._baselines['folder']}/{name}", _WORKING_FOLDER)
            # The copiers' time is not the guest's, which would be paused to make up for it.
            watchdog.forgive()
        with connection:
            Supervisor((connection.fileno(),) * 2, runner, watchdog).serve()
            processes.signal_all(signal.SIGKILL)

    def _lock(self) -> None:
        user, group = self._owner
        _write_file("/proc/self/setgroups", "deny")
        _write_file("/proc/self/uid_map", f"{_USER} {user} 1")
        _write_file("/proc/self/gid_map", f"{_USER} {group} 1")
        self._mount_folders()
        _raise_loopback()

        if self.limits_processes:
            # Counted for each user namespace, so for each kernel, with its supervisor.
            limit(resource.RLIMIT_NPROC, self._limits["processes"] + SPARES + 1)
        limit_files()

        # A new user namespace gave this process every capability in it.
        linux.drop_capabilities()
        linux.set_dumpable(False)
        linux.filter_system_calls(self._filter)

    def _mount_folders(self) -> None:
        inert = linux.MS_NOSUID | linux.MS_NODEV
        linux.mount("proc", "/proc", "proc", inert | linux.MS_NOEXEC)
        covered = {path: os.open(path, os.O_PATH) for path in self._covered_mounts}

        # One file system behind all three, so that they share the limit.
        unneeded_mb = self._baselines["roomMb"] if self._overlay else 0
        disk_bytes = (self._limits["diskMb"] - unneeded_mb) << 20
        size = f"size={disk_bytes},nr_inodes={disk_bytes // _ENTRY_BYTES}"
        linux.mount("tmpfs", "/run", "tmpfs", inert, size)
        for target in _OWN_FOLDERS:
            source = f"/run/{os.path.basename(target)}"
            os.mkdir(source)
            linux.mount(source, target, "", linux.MS_BIND)
        if self._overlay:
            lower = f"{self._baselines['folder']}/{self._overlay}"
            baseline.mount_overlay(lower, f"/run{_WORKING_FOLDER}", _WORKING_FOLDER)
        for path, descriptor in covered.items():
            _mount_again(descriptor, path)
        # Its own pseudo-terminals. A system that has none to give can still run code.
        with suppress(OSError):
            terminals = f"newinstance,ptmxmode=0666,max={MAX_TERMINALS}"
            linux.mount(
                "devpts", "/dev/pts", "devpts", linux.MS_NOSUID | linux.MS_NOEXEC, terminals
            )
        os.chdir(_WORKING_FOLDER)


def _mount_again(descriptor: int, path: str) -> None:
    """Puts back a mount that one of the kernel's own folders has covered. It stays read-only."""
    source = f"/proc/self/fd/{descriptor}"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    (os.mkdir if os.path.isdir(source) else os.mknod)(path)
    linux.mount(source, path, "", linux.MS_BIND | linux.MS_REC)
    os.close(descriptor)


def _write_file(path: str, text: str) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, text.encode())
    finally:
        os.close(descriptor)


def _raise_loopback() -> None:
    """The kernel's own, so that a cell can talk to a server that it started."""
    set_flags, up = 0x8914, 1
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


def _leave_root(private_paths: list[str]) -> None:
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
        _write_file(f"/proc/{holder}/uid_map", f"{owner.st_uid} {_NOBODY} 1")
        _write_file(f"/proc/{holder}/gid_map", f"{owner.st_gid} {_NOBODY} 1")
        with open(f"/proc/{holder}/ns/user") as namespace:
            linux.remount_with_owners(path, namespace.fileno())
    finally:
        os.kill(holder, signal.SIGKILL)
        os.waitpid(holder, 0)


def _check_confinement() -> None:
    status = status_of("self")
    with open("/proc/net/dev") as file:
        has_traffic = any(line.split()[1] != "0" for line in list(file)[2:])

    checks = {
        "other processes are hidden": all_pids() == [1],
        "capabilities are dropped": not any(int(status[name], 16) for name in ("CapPrm", "CapBnd")),
        "system calls are filtered": not _can_make_namespace(),
        "the root folder is read-only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
        "the network is its own": not has_traffic,
    }
    require_all(checks)


def _can_make_namespace() -> bool:
    try:
        if linux.clone(linux.NEW_USERS) == 0:
            os._exit(0)
    except PermissionError:
        return False
    return True


def _process_limit_works() -> bool:
    """Before Linux 5.14 it counts all of a user's processes, not one namespace's."""
    resource.setrlimit(resource.RLIMIT_NPROC, (2, 2))
    for children in range(2):
        try:
            if os.fork() == 0:
                signal.pause()
                os._exit(0)
        except BlockingIOError:
            return children == 1
    return False
