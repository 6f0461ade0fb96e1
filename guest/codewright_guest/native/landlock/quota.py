"""Holds a kernel's files to `diskMb`, on a file system that it shares.

Linux can limit only how long one file may get. So the folder is measured, and that limit is moved
to what is left. Once nothing is, no file can be made or written.
"""

import errno
import os
import resource
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from time import monotonic, time_ns
from typing import NamedTuple

from ...folder import statuses_in
from ...supervisor.processes import Processes
from .folders import KernelFolder

_ENTRY_BYTES = 4096
_BLOCK_BYTES = 512
# The share of the limit that may be written before the folder is measured again.
_STEP = 1 / 16
# How much longer than a measurement took it is trusted: while files are being made, and otherwise.
_BUSY_PATIENCE, _PATIENCE = 4, 20
# A snapshot holds up to this many times the limit, and what a kernel saved must load again.
_SAVED = 1.5
# Writes to a mapped file pass any limit on its length. This far over, the cell is stopped.
_HOPELESS = 2


class _Usage(NamedTuple):
    """Of what is directly in a folder."""

    # A folder's own blocks are counted in its entries.
    own_bytes: int
    # Those of each file that has several names, by its inode, so that they count once.
    shared_bytes: dict[int, int]
    folders: list[str]


class Quota:
    def __init__(self, folder: KernelFolder, processes: Processes, max_bytes: int) -> None:
        self._folder = folder
        self._processes = processes
        self._usual_bytes = self._max_bytes = self.max_file_bytes = max_bytes
        # These are as of the last measurement.
        self._used_bytes = self._longest_open = self._new_entries = 0
        self._free_bytes = self._free_on_disk()
        self._measured_at, self._took_seconds = monotonic(), 0.001
        self._is_stale = False
        self._used_at_last_look = 0
        self._glanced_at = self._measured_at
        self._laid_ns = 0
        # The workspace's folders that nothing has written in, each with its change time and inode.
        self._untouched: dict[str, tuple[tuple[int, int], _Usage]] = {}

    def note_workspace(self) -> None:
        """Once it has been copied. Any later write in one of its folders marks that folder."""
        self._laid_ns = time_ns()

    def set_loading(self, is_loading: bool) -> None:
        max_bytes = int(self._usual_bytes * (_SAVED if is_loading else 1))
        if max_bytes != self._max_bytes:
            self._max_bytes = max_bytes
            self._limit_lengths()

    def admit(self, path: str | None, *, creates: bool) -> None:
        """Before a file is opened to be written, or an entry is made."""
        # Others write to this disk too, so this only says when to measure.
        drift = abs(self._free_bytes - self._free_on_disk()) + self._new_entries * _ENTRY_BYTES
        is_due = monotonic() - self._glanced_at > _BUSY_PATIENCE * self._took_seconds
        if drift >= min(self._room, self._max_bytes * _STEP) or (is_due and not self._untouched):
            self._measure()
        elif is_due:
            self._glance()

        if path:
            with suppress(OSError):
                length, creates = os.stat(path).st_size, False
                if length > self._longest_open:
                    self._longest_open = length
                    self._limit_lengths()
        if creates and self._room <= 0:
            raise OSError(errno.ENOSPC, "")
        self._new_entries += creates

    def expect_removal(self, path: str) -> None:
        """So that the next write has the room. If the file stays, the next measurement finds it."""
        status = os.lstat(path)
        size = status.st_blocks * _BLOCK_BYTES
        if status.st_nlink == 1 and size > _ENTRY_BYTES:
            self._used_bytes, self._is_stale = max(0, self._used_bytes - size), True
            self._limit_lengths()

    def look(self, was_busy: bool) -> bool:
        """Says whether the files are far over the limit, and still growing."""
        self._is_stale |= was_busy
        is_due = monotonic() - self._measured_at > _PATIENCE * self._took_seconds
        if self._is_stale and (is_due or self._may_be_overrun()):
            self._measure()
        before, self._used_at_last_look = self._used_at_last_look, self._used_bytes
        return self._used_bytes > max(before, self._usual_bytes * _HOPELESS)

    def limit_own_lengths(self) -> None:
        """In a new runner."""
        resource.setrlimit(resource.RLIMIT_FSIZE, self._length_limits())

    @property
    def _room(self) -> int:
        return self._max_bytes - self._used_bytes

    def _may_be_overrun(self) -> bool:
        """Each open file may take all the room, and a large folder is seldom due to be measured."""
        return 0 < self._room < self._free_bytes - self._free_on_disk() - self._max_bytes * _STEP

    def _free_on_disk(self) -> int:
        disk = os.statvfs(self._folder.path)
        return disk.f_bfree * disk.f_frsize

    def _measure(self) -> None:
        """Looks at every file, as a guest that races the supervisor can write and leave no mark."""
        started = monotonic()
        self._free_bytes, self._new_entries, self._is_stale = self._free_on_disk(), 0, False
        self._untouched.clear()
        self._glance()
        self._measured_at = monotonic()
        self._took_seconds = self._measured_at - started

    def _glance(self) -> None:
        """Takes the workspace's untouched folders to be as they were last measured."""
        started = monotonic()
        opened = list(self._open_files())
        self._longest_open = max((each.st_size for each, writes in opened if writes), default=0)
        try:
            usages = [*self._usages(), _usage_of([each for each, _ in opened if not each.st_nlink])]
            shared = {inode: size for each in usages for inode, size in each.shared_bytes.items()}
            self._used_bytes = sum(each.own_bytes for each in usages) + sum(shared.values())
        except OSError:
            # Such as folders too deep to name. What cannot be measured may hold anything.
            self._used_bytes = max(self._used_bytes, self._max_bytes)
        self._limit_lengths()
        self._glanced_at = monotonic()
        self._took_seconds = max(self._took_seconds, self._glanced_at - started)

    def _limit_lengths(self) -> None:
        """A file that is being written may grow by all the room there is."""
        self.max_file_bytes = max(0, self._room + self._longest_open) if self._room > 0 else 0
        for pid in self._processes.members():
            with suppress(OSError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, self._length_limits())

    def _length_limits(self) -> tuple[int, int]:
        ceiling = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        is_lower = ceiling == resource.RLIM_INFINITY or self.max_file_bytes < ceiling
        return self.max_file_bytes if is_lower else ceiling, ceiling

    def _open_files(self) -> Iterator[tuple[os.stat_result, bool]]:
        """Each open file, and whether it is for writing. One with no name is found only so."""
        for pid in self._processes.members():
            with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
                for link in links:
                    with suppress(OSError):
                        if stat.S_ISREG((status := link.stat()).st_mode):
                            mode = link.stat(follow_symlinks=False).st_mode
                            yield status, bool(mode & stat.S_IWUSR)

    def _usages(self) -> Iterator[_Usage]:
        folders = [self._folder.work, self._folder.temporary, self._folder.shared]
        with ExitStack() as modes:
            for folder in folders:
                try:
                    usage = self._usage_in(folder, modes)
                except (FileNotFoundError, NotADirectoryError):
                    continue
                folders += usage.folders
                yield usage

    def _usage_in(self, folder: str, modes: ExitStack) -> _Usage:
        status = os.stat(folder) if self._laid_ns else None
        mark = status and (status.st_ctime_ns, status.st_ino)
        if (known := self._untouched.get(folder)) and known[0] == mark:
            return known[1]
        if not os.access(folder, os.R_OK | os.X_OK):
            self._open_up(folder, modes)
        found = statuses_in(folder)
        inner = [f"{folder}/{name}" for name, each in found.items() if stat.S_ISDIR(each.st_mode)]
        usage = _usage_of(found.values())._replace(folders=inner)
        if mark and mark[0] < self._laid_ns:
            self._untouched[folder] = mark, usage
        return usage

    def _open_up(self, folder: str, modes: ExitStack) -> None:
        pinned = modes.enter_context(self._folder.pin(folder))
        mode = os.stat(pinned).st_mode
        os.chmod(pinned, mode | 0o500)
        modes.callback(os.chmod, pinned, mode)


def _usage_of(entries: Collection[os.stat_result]) -> _Usage:
    own_bytes, shared_bytes = len(entries) * _ENTRY_BYTES, {}
    for each in entries:
        size = each.st_blocks * _BLOCK_BYTES - _ENTRY_BYTES
        if size > 0 and stat.S_ISREG(each.st_mode):
            if each.st_nlink == 1:
                own_bytes += size
            else:
                shared_bytes[each.st_ino] = size
    return _Usage(own_bytes, shared_bytes, [])
