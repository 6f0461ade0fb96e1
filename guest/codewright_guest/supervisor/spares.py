"""A spare is a fork of the runner that sleeps through a cell, and takes over if that is undone.

The cell runs in the original, because threads and their locks do not survive a fork.
"""

import ctypes
import errno
import os
import signal
import stat
import sys
from _signal import pthread_sigmask  # type: ignore[import-not-found]
from _thread import _count as count_threads
from contextlib import suppress
from fcntl import F_GETFL, fcntl
from os import (
    O_APPEND,
    O_RDWR,
    O_WRONLY,
    SEEK_CUR,
    SEEK_SET,
    WNOHANG,
    _exit,
    fstat,
    listdir,
    lseek,
    read,
    setpgid,
    waitpid,
)
from typing import NamedTuple

from ..open_files import open_descriptors
from .processes import Processes, send_signal

_IS_LINUX = sys.platform == "linux"
_ALL_SIGNALS = [int(number) for number in signal.valid_signals()]
_RESTORABLE_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFCHR)

_fork = ctypes.PyDLL(None).fork


class Woken(BaseException):
    """Raised in a spare that has become the runner."""


class Spares:
    def __init__(self, processes: Processes, *, wake: int, own_descriptors: set[int]) -> None:
        self.pid: int | None = None
        self.is_stale = False
        self.has_forked = False
        self._processes = processes
        self._wake = wake
        self._own_descriptors = own_descriptors
        self._superseded: list[int] = []
        self._dying: list[int] = []
        self._parent = 0
        vars(os).update(waitpid=self._waitpid, wait=lambda: self._waitpid(-1, 0))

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
            files = {number: _FileState.of(number) for number in self._open_descriptors()}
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

        self.has_forked, self._parent = True, os.getpid()
        with suppress(OSError):
            setpgid(pid, pid)
        # Counted now, since a library that can be forked, such as OpenBLAS, has just ended its own.
        if _IS_LINUX and len(listdir("/proc/self/task")) > 1:
            self._superseded.append(pid)
        else:
            self.pid, self.is_stale = pid, False

    def _waitpid(self, pid: int, options: int, /) -> tuple[int, int]:
        """`os.waitpid` for cells. A spare is a child too, and waiting for it would never end."""
        spares = [self.pid or 0, *self._superseded, *self._dying]
        while pid == -1 and os.getpid() == self._parent:
            if not self._processes.has_company(spares):
                raise ChildProcessError(errno.ECHILD, os.strerror(errno.ECHILD))
            ended = waitpid(pid, options)
            if not ended[0] or ended[0] not in spares:
                return ended
        return waitpid(pid, options)

    def _open_descriptors(self) -> list[int]:
        own = self._own_descriptors
        return [number for number in open_descriptors() if number not in own]

    def _sleep(self, files: dict[int, "_FileState | None"]) -> None:
        # No handler that a cell set may run here. `signal`'s wrapper would touch many more pages.
        mask = pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
        try:
            is_sound = read(self._wake, 1) and _put_back(files) and not _shares_memory()
        except BaseException:
            is_sound = False
        if not is_sound:
            _exit(0)
        pthread_sigmask(signal.SIG_SETMASK, mask)
        self._superseded, self._dying = [], []


class _FileState(NamedTuple):
    """What a fork shares of a descriptor, rather than copies."""

    kind: int
    offset: int | None
    # For a file that is written in place. Once it has changed, what its writer remembers of it is
    # wrong: SQLite would roll back what has since been committed.
    stamp: tuple[int, int] | None

    @classmethod
    def of(cls, descriptor: int) -> "_FileState | None":
        try:
            status, flags = fstat(descriptor), fcntl(descriptor, F_GETFL)
            if not stat.S_ISREG(status.st_mode):
                return cls(stat.S_IFMT(status.st_mode), None, None)
            writes_in_place = flags & (O_WRONLY | O_RDWR) and not flags & O_APPEND
            stamp = (status.st_size, status.st_mtime_ns) if writes_in_place else None
            return cls(stat.S_IFREG, lseek(descriptor, 0, SEEK_CUR), stamp)
        except OSError:
            return None


def _put_back(files: dict[int, _FileState | None]) -> bool:
    """Restores offsets. False if the undone cell may have changed what cannot be put back."""
    event_loop = sys.modules.get("codewright_guest.event_loop")
    harmless = event_loop.own_descriptors() if event_loop else ()
    for descriptor, before in files.items():
        if before is None or descriptor in harmless:
            continue
        if before.offset is not None:
            lseek(descriptor, before.offset, SEEK_SET)
        if before.kind not in _RESTORABLE_KINDS or _FileState.of(descriptor) != before:
            return False
    return True


def _shares_memory() -> bool:
    with suppress(FileNotFoundError), open("/proc/self/maps") as maps:
        return any(line.split()[1] == "rw-s" for line in maps)
    return False


def _reaped(pid: int) -> bool:
    try:
        return waitpid(pid, WNOHANG)[0] != 0
    except ChildProcessError:
        return True
