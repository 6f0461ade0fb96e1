"""The processes of one kernel: finding them, and ending them."""

import os
import signal
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import suppress

from ..native.linux import adopt_orphans

_POLL_SECONDS, _MAX_POLL_SECONDS = 0.001, 0.016


class Processes(ABC):
    @abstractmethod
    def members(self) -> list[int]:
        """For the supervisor: every process of the kernel but itself."""

    def lead(self) -> None:
        """Keeps what this process starts within reach, even once a parent between has died."""
        with suppress(OSError):
            os.setsid()
        if sys.platform == "linux":
            adopt_orphans()

    def has_company(self, spares: Collection[int]) -> bool:
        """For the runner: whether a cell has left a process running, or not waited for."""
        return bool({*self.members()} - {os.getpid(), *spares})

    def signal_all(self, number: int) -> None:
        for pid in self.members():
            send_signal(pid, number)

    def kill_all(self, but: int | None = None) -> None:
        """Returns once they are gone. Stopping them first keeps any from forking a successor."""
        self.signal_all(signal.SIGSTOP)
        pause = _POLL_SECONDS
        while doomed := [pid for pid in self.members() if pid != but]:
            for pid in doomed:
                send_signal(pid, signal.SIGKILL)
            # They need the CPU to die, and a look at many takes some.
            time.sleep(pause)
            pause = min(2 * pause, _MAX_POLL_SECONDS)
            reap()
        # The last to die were not yet there to be reaped, and a container's pid 1 may never do it.
        reap()
        if but:
            send_signal(but, signal.SIGCONT)


class NamespaceProcesses(Processes):
    """The supervisor is pid 1 of a namespace that holds only its kernel."""

    def members(self) -> list[int]:
        return [pid for pid in all_pids() if pid != 1]

    def signal_all(self, number: int) -> None:
        send_signal(-1, number)


class TreeProcesses(Processes):
    """The supervisor's descendants, found without a look at any other process of the machine."""

    def __init__(self) -> None:
        self._supervisor = os.getpid()

    def members(self) -> list[int]:
        return list(self._walk())

    def includes(self, thread: int) -> bool:
        while stat := read_stat(thread):
            if (thread := int(stat[1])) == self._supervisor:
                return True
        return False

    def has_company(self, spares: Collection[int]) -> bool:
        own = os.getpid()
        orphans = _children_by(self._supervisor, self._supervisor)
        return bool({*orphans, *children_of(own)} - {own, *spares})

    def signal_all(self, number: int) -> None:
        # Each as soon as it is found: a process that has been stopped no longer slows the search.
        for pid in self._walk():
            send_signal(pid, number)

    def _walk(self) -> Iterator[int]:
        found = children_of(self._supervisor)
        for pid in found:
            yield pid
            found += children_of(pid)


class SessionProcesses(Processes):
    """With no namespace: the supervisor's descendants, and whatever else is in its session."""

    def members(self) -> list[int]:
        own = os.getpid()
        parents = _live_parents()
        found = [own, *(pid for pid in parents if pid != own and _session_of(pid) == own)]
        for ancestor in found:
            found += [
                pid for pid, parent in parents.items() if parent == ancestor and pid not in found
            ]
        # One that cannot be signalled, such as `sudo`, would be waited on for ever.
        return [pid for pid in found[1:] if send_signal(pid, 0)]

    def has_company(self, spares: Collection[int]) -> bool:
        # Spares are in process groups of their own. Before 3.13, macOS has no `waitid`.
        with suppress(ChildProcessError, AttributeError):
            os.waitid(os.P_PGID, os.getpgrp(), os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return True
        return False


def send_signal(pid: int, number: int) -> bool:
    """Says whether the process exists."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
        return True
    return False


def reap() -> dict[int, int]:
    """The exit codes of the children that have ended. One that a signal ended has its negative."""
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    return ended


def all_pids() -> list[int]:
    """Every process that /proc shows."""
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def threads_of(pid: int) -> list[int]:
    with suppress(OSError):
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    return []


def children_of(pid: int) -> list[int]:
    return [child for thread in threads_of(pid) for child in _children_by(pid, thread)]


def children_file(pid: int, thread: int) -> str:
    return f"/proc/{pid}/task/{thread}/children"


def _children_by(pid: int, thread: int) -> list[int]:
    path, listed = children_file(pid, thread), b""
    with suppress(OSError):
        try:
            # A Landlock jail opens a file from a descriptor without asking the supervisor, which
            # is quicker. But only the first runner has leave to, and not a spare that has woken.
            file = os.open(path, os.O_RDONLY, dir_fd=0)
        except PermissionError:
            file = os.open(path, os.O_RDONLY)
        try:
            while more := os.read(file, 4096):
                listed += more
        finally:
            os.close(file)
    return [*map(int, listed.split())]


def read_stat(pid: int | str) -> list[bytes]:
    """The fields of /proc/PID/stat from the third, its state, on. Empty if the process is gone."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read(1024).rpartition(b")")[2].split()
    return []


def _live_parents() -> dict[int, int]:
    if os.path.exists("/proc/self/stat"):
        rows = [[b"%d" % pid, *read_stat(pid)] for pid in all_pids()]
    else:
        from subprocess import check_output

        table = check_output(["/bin/ps", "-A", "-o", "pid=,stat=,ppid="])
        rows = [line.split() for line in table.splitlines()]
    live = [row for row in rows if len(row) > 2 and not row[1].startswith(b"Z")]
    return {int(row[0]): int(row[2]) for row in live}


def _session_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getsid(pid)
    return None
