"""A spare is a fork of the runner that sleeps through a cell, and takes over if that is undone.

The cell runs in the original, because threads and their locks do not survive a fork.
"""

import signal
import stat
import sys
from _thread import _count as count_threads
from collections.abc import Collection
from contextlib import suppress
from os import (
    O_APPEND,
    SEEK_CUR,
    SEEK_SET,
    WNOHANG,
    _exit,
    fork,
    fstat,
    listdir,
    lseek,
    read,
    setpgid,
    waitpid,
)

from ..open_files import open_descriptors, writable_files
from .processes import Processes, send_signal

_IS_LINUX = sys.platform == "linux"


_Stamps = dict[int, tuple[int, int]]


class Woken(BaseException):
    """Raised in a spare that has become the runner."""


class Spares:
    def __init__(self, processes: Processes, *, wake: int, own_descriptors: set[int]) -> None:
        self.pid: int | None = None
        self.is_stale = False
        self._processes = processes
        self._wake = wake
        self._own_descriptors = own_descriptors
        self._superseded: list[int] = []
        self._dying: list[int] = []

    def mark_stale(self) -> None:
        if self.pid:
            self._superseded.append(self.pid)
        self.pid, self.is_stale = None, True

    def drop_superseded(self) -> None:
        for pid in self._superseded:
            send_signal(pid, signal.SIGKILL)
        self._dying = [pid for pid in self._dying if not _reaped(pid)] + self._superseded
        self._superseded = []

    def renew(self) -> None:
        """Forks a spare, unless threads or other processes hold state that it would lack."""
        if count_threads() or self._processes.has_company(self._superseded + self._dying):
            return
        try:
            offsets, stamps = self._offsets(), _stamps()
            # A fork shares file offsets, and reseeds `random`.
            generator = getattr(sys.modules.get("random"), "_inst", None)
            random_state = generator and generator.getstate()
            pid = fork()
        except (OSError, MemoryError):
            return

        if pid == 0:
            self._sleep(stamps)
            for descriptor, offset in offsets.items():
                lseek(descriptor, offset, SEEK_SET)
            if generator:
                generator.setstate(random_state)
            raise Woken

        with suppress(OSError):
            setpgid(pid, pid)
        # Counted now, since a library that can be forked, such as OpenBLAS, has just ended its own.
        if _IS_LINUX and len(listdir("/proc/self/task")) > 1:
            self._superseded.append(pid)
        else:
            self.pid, self.is_stale = pid, False

    def _open_descriptors(self) -> list[int]:
        own = self._own_descriptors
        return [number for number in open_descriptors() if number not in own]

    def _offsets(self) -> dict[int, int]:
        offsets = {}
        for descriptor in self._open_descriptors():
            with suppress(OSError):
                offsets[descriptor] = lseek(descriptor, 0, SEEK_CUR)
        return offsets

    def _sleep(self, stamps: _Stamps) -> None:
        # No handler that a cell set may run here.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
        try:
            is_wanted = read(self._wake, 1) and not self._shares_state() and _stamps() == stamps
        except BaseException:
            is_wanted = False
        if not is_wanted:
            _exit(0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._superseded, self._dying = [], []

    def _shares_state(self) -> bool:
        """Whether the undone cell could have changed something that a fork does not copy."""
        event_loop = sys.modules.get("codewright_guest.event_loop")
        harmless: Collection[int] = event_loop.own_descriptors() if event_loop else ()
        for descriptor in self._open_descriptors():
            with suppress(OSError):
                kind = stat.S_IFMT(fstat(descriptor).st_mode)
                is_plain = kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFCHR)
                if not is_plain and descriptor not in harmless:
                    return True

        with suppress(FileNotFoundError), open("/proc/self/maps") as maps:
            return any(line.split()[1] == "rw-s" for line in maps)
        return False


_ALL_SIGNALS = [int(number) for number in signal.valid_signals()]


def _stamps() -> _Stamps:
    """If one of these files changes, what its writer remembers of it, as SQLite does, is wrong."""
    in_place = [number for number, flags in writable_files().items() if not flags & O_APPEND]
    return {number: (fstat(number).st_size, fstat(number).st_mtime_ns) for number in in_place}


def _reaped(pid: int) -> bool:
    try:
        return waitpid(pid, WNOHANG)[0] != 0
    except ChildProcessError:
        return True
