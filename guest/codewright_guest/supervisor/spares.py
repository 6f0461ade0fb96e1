"""A spare is a fork of the runner that sleeps through a cell, and takes over if that is undone.

The cell runs in the original, because threads and their locks do not survive a fork.
"""

import ctypes
import errno
import os
import signal
import sys
from _signal import pthread_sigmask  # type: ignore[import-not-found]
from _thread import _count as count_threads
from collections.abc import Callable
from contextlib import suppress
from os import WNOHANG, _exit, read, setpgid, stat, waitpid

from ..open_files import OpenFiles
from .processes import Processes, send_signal

_ALL_SIGNALS = [int(number) for number in signal.valid_signals()]

_fork = ctypes.PyDLL(None).fork


class Woken(BaseException):
    """Raised in a spare that has become the runner."""


class Spares:
    def __init__(self, processes: Processes, *, wake: int, survey: Callable[[], OpenFiles]) -> None:
        self.pid: int | None = None
        self.is_stale = False
        # Whether requests are coming one on another's heels.
        self.is_hurried = False
        self._processes = processes
        self._wake = wake
        self._survey = survey
        self._superseded: list[int] = []
        self._dying: list[int] = []
        self._parent = 0
        self._is_resting = False
        vars(os).update(waitpid=self._waitpid, wait=lambda: self._waitpid(-1, 0))

    @property
    def is_wanted(self) -> bool:
        """Whether to fork one now, ahead of the next cell."""
        return self.is_stale and not self._is_resting

    def mark_stale(self) -> None:
        if self.pid:
            self._superseded.append(self.pid)
        self.pid, self.is_stale, self._is_resting = None, True, False

    def release(self) -> None:
        """Gives back its memory. The next cell then has to wait for a fork."""
        if self.pid:
            self.mark_stale()
            self.drop_superseded()
        self._is_resting = True

    def replace(self) -> None:
        """Swaps it for one that shares all of the runner's pages, if such a one can be forked."""
        if not (old := self.pid):
            return
        self.mark_stale()
        self.renew()
        if not self.pid:
            self._superseded.remove(old)
            self.pid, self.is_stale = old, False
        self.drop_superseded()

    def drop_superseded(self) -> None:
        if not self._superseded:
            return
        for pid in self._superseded:
            send_signal(pid, signal.SIGKILL)
        self._dying = [pid for pid in self._dying if not _reaped(pid)] + self._superseded
        self._superseded = []

    def is_undo_in_doubt(self) -> bool:
        """Whether the next spare might be missing or unfit, so the host should save the state."""
        if count_threads() or has_system_threads() or self._processes.has_company(self._pids()):
            return True
        # Reading the maps is slow, and pandas imports `mmap` without using it.
        may_share = "_multiprocessing" in sys.modules or "mmap" in vars(sys.modules["__main__"])
        return self._survey().could_spoil_undo or (may_share and _shares_memory())

    def renew(self) -> None:
        """Forks a spare, unless threads or other processes hold state that it would lack."""
        if count_threads() or self._processes.has_company(self._pids()):
            return
        try:
            files = self._survey()
        except MemoryError:
            return
        # The spare stands for this very process, so none of Python's hooks for a new one may run:
        # one would reseed `random`. Skipping them also saves most of the spare's page faults.
        pid = _fork()
        if pid < 0:
            return
        if pid == 0:
            self._sleep(files)
            raise Woken

        self.is_hurried, self._parent = True, os.getpid()
        with suppress(OSError):
            setpgid(pid, pid)
        # Counted now, since a library that can be forked, such as OpenBLAS, has just ended its own.
        if has_system_threads():
            self._superseded.append(pid)
        else:
            self.pid, self.is_stale = pid, False

    def _pids(self) -> list[int]:
        return [self.pid or 0, *self._superseded, *self._dying]

    def _waitpid(self, pid: int, options: int, /) -> tuple[int, int]:
        """`os.waitpid` for cells. A spare is a child too, and waiting for it would never end."""
        spares = self._pids()
        while pid == -1 and os.getpid() == self._parent:
            if not self._processes.has_company(spares):
                raise ChildProcessError(errno.ECHILD, os.strerror(errno.ECHILD))
            ended = waitpid(pid, options)
            if not ended[0] or ended[0] not in spares:
                return ended
        return waitpid(pid, options)

    def _sleep(self, files: OpenFiles) -> None:
        # No handler that a cell set may run here. `signal`'s wrapper would touch many more pages.
        mask = pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
        try:
            is_sound = read(self._wake, 1) and files.put_back() and not _shares_memory()
        except BaseException:
            is_sound = False
        if not is_sound:
            _exit(0)
        pthread_sigmask(signal.SIG_SETMASK, mask)
        self._superseded, self._dying = [], []


def has_system_threads() -> bool:
    """Unlike Python's own count, this includes those of compiled libraries."""
    # A folder has two links, and one for each folder in it. Listing it would cost page faults.
    return sys.platform == "linux" and stat("/proc/self/task").st_nlink > 3


def _shares_memory() -> bool:
    with suppress(FileNotFoundError), open("/proc/self/maps") as maps:
        return any(line.split()[1] == "rw-s" for line in maps)
    return False


def _reaped(pid: int) -> bool:
    try:
        return waitpid(pid, WNOHANG)[0] != 0
    except ChildProcessError:
        return True
