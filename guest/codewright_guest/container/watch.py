"""Hears where a workspace changes, so that a step need not look at every file.

It is for a container that holds only its kernel, whose processes are all that /proc lists.
"""

import errno
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress
from fcntl import F_DUPFD_CLOEXEC, fcntl

from ..native import linux
from ..open_files import runners_own

_MODIFY, _ATTRIBUTES, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = (
    1 << bit for bit in (1, 2, 3, 6, 7, 8, 9)
)
_ENTRY_EVENTS = _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_EVENTS = _MODIFY | _ATTRIBUTES | _CLOSE_WRITE | _ENTRY_EVENTS
_OVERFLOW, _WATCH_ENDED, _IS_FOLDER = 1 << 14, 1 << 15, 1 << 30
_ONLY_FOLDER, _NO_LINK = 1 << 24, 1 << 25
_EVENT = struct.Struct("iIII")
# More than the usual queue holds, so a writer that never stops cannot keep the runner reading.
_MAX_READS, _READ_BYTES = 16, 64 * 1024
# All the processes of a user share one limit, and that user may be the host's own.
_MAX_WATCHES = 8192
# Out of the way of the low numbers that a cell's own code might assume.
_LOWEST_DESCRIPTOR = 63
_SUPERVISOR = "1"


class FolderWatch:
    """inotify on each folder. Whatever that could miss makes it say that it does not know."""

    def __init__(self, root: str) -> None:
        self._root = os.path.join(root, "")
        self._descriptor: int | None = None
        self._prefixes: dict[int, str] = {}
        # The process that has had every event. A spare lacks those that were read after its fork.
        self._listener = 0
        self._has_given_up = False
        self._held: set[str] = set()

    def heard(self) -> set[str] | None:
        if self._has_given_up:
            return None
        listener, self._listener = self._listener, 0
        prefixes = None
        with suppress(OSError):
            # First, as a file that is closed meanwhile then has its event in the queue.
            held, is_all = self._held_for_writing()
            prefixes = self._prefixes_in(self._events())
            if prefixes is None or listener != os.getpid():
                prefixes = None
                self._watch_all()
            self._listener = os.getpid()
            return prefixes | held if prefixes is not None and is_all else None
        return None

    def _events(self) -> list[tuple[int, int, str]]:
        """Each one's watch, mask and name."""
        lost = (0, _OVERFLOW, "")
        # A cell may have closed it, and its number may be another file's by now.
        if self._descriptor is not None and not _is_inotify(self._descriptor):
            runners_own.discard(self._descriptor)
            self._descriptor = None
        if self._descriptor is None:
            return [lost]

        events: list[tuple[int, int, str]] = []
        for _ in range(_MAX_READS):
            try:
                data, start = os.read(self._descriptor, _READ_BYTES), 0
            except BlockingIOError:
                return events
            while start < len(data):
                watch, mask, _, length = _EVENT.unpack_from(data, start)
                start += _EVENT.size + length
                events.append(
                    (watch, mask, os.fsdecode(data[start - length : start].rstrip(b"\0")))
                )
        return [*events, lost]

    def _prefixes_in(self, events: list[tuple[int, int, str]]) -> set[str] | None:
        is_sure = True
        prefixes: set[str] = set()
        masks: dict[str, int] = {}
        for watch, mask, name in events:
            prefix = self._prefixes.get(watch)
            # What was done in a new or moved folder has not been heard.
            if prefix is None or mask & (_OVERFLOW | _WATCH_ENDED | _IS_FOLDER):
                is_sure = False
                continue
            before = masks.get(prefix + name, 0)
            # A write is heard only under the name that it used. This may have been a hard link.
            is_sure &= not (before & _CREATE and mask & _ENTRY_EVENTS)
            masks[prefix + name] = before | mask
            prefixes.add(prefix)

        for name, mask in masks.items():
            if mask & _CLOSE_WRITE and not mask & (_MODIFY | _ATTRIBUTES):
                _move_stamp(self._root + name)
            is_sure = is_sure and _has_one_name(self._root + name, bool(mask & _CREATE))
        return prefixes if is_sure else None

    def _watch_all(self) -> None:
        self._prefixes = {}
        prefixes = [""]
        for prefix in prefixes:
            with suppress(FileNotFoundError, NotADirectoryError):
                self._watch(prefix)
                with os.scandir(self._root + prefix) as entries:
                    inner = (each.name for each in entries if each.is_dir(follow_symlinks=False))
                    prefixes += (f"{prefix}{name}/" for name in inner)

    def _watch(self, prefix: str) -> None:
        if self._descriptor is None:
            low = linux.new_inotify()
            try:
                self._descriptor = fcntl(low, F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
            finally:
                os.close(low)
            runners_own.add(self._descriptor)
        path, mask = (self._root + prefix)[:-1], _EVENTS | _ONLY_FOLDER | _NO_LINK
        try:
            if len(self._prefixes) >= _MAX_WATCHES:
                raise OSError(errno.ENOSPC, "")
            self._prefixes[linux.add_watch(self._descriptor, path, mask)] = prefix
        except OSError as error:
            if error.errno == errno.ENOSPC:
                # The watches go back to those who can use them.
                self._has_given_up = True
                runners_own.discard(self._descriptor)
                os.close(self._descriptor)
            raise

    def _held_for_writing(self) -> tuple[set[str], bool]:
        """The folders of files that can be written through a mapping, which gives no event.

        And whether every process could be asked.
        """
        opened: set[str] = set()
        mapped: set[str] = set()
        is_all = True
        for pid in os.listdir("/proc"):
            if pid.isdigit() and pid != _SUPERVISOR:
                try:
                    opened.update(_opened_by(f"/proc/{pid}", self._root))
                    mapped.update(_mapped_by(f"/proc/{pid}", self._root))
                except (FileNotFoundError, ProcessLookupError):
                    pass
                except OSError:
                    is_all &= _has_ended(f"/proc/{pid}")
        # Once makes an open file an edit. Each time would have the host read a database each step.
        for path in mapped | (opened - self._held):
            _move_stamp(path)
        self._held = opened | mapped
        return {path[len(self._root) : path.rindex("/") + 1] for path in self._held}, is_all


def _opened_by(process: str, root: str) -> Iterator[str]:
    for number in os.listdir(f"{process}/fd"):
        with suppress(FileNotFoundError):
            path = os.readlink(link := f"{process}/fd/{number}")
            # A mapping needs a file that is open both ways.
            if path.startswith(root) and os.lstat(link).st_mode & 0o600 == 0o600:
                yield path


def _mapped_by(process: str, root: str) -> Iterator[str]:
    with open(f"{process}/maps", "rb") as file:
        maps, start = file.read(), os.fsencode(f" {root}")
    for line in maps.split(b"\n") if start in maps else ():
        if start in line and line.split()[1] == b"rw-s":
            yield os.fsdecode(line[line.index(start) + 1 :].replace(b"\\012", b"\n"))


def _has_ended(process: str) -> bool:
    """One that waits to be reaped has no memory, and no other thread."""
    try:
        with open(f"{process}/statm", "rb") as file:
            return file.read().startswith(b"0 ") and len(os.listdir(f"{process}/task")) <= 1
    except (FileNotFoundError, ProcessLookupError):
        return True


def _move_stamp(path: str) -> None:
    """In memory, a write through a mapping can leave a file's times as they were."""
    with suppress(OSError):
        if stat.S_ISREG(mode := os.lstat(path).st_mode):
            os.chmod(path, stat.S_IMODE(mode))


def _has_one_name(path: str, is_new: bool) -> bool:
    try:
        return os.lstat(path).st_nlink == 1
    except OSError:
        return not is_new


def _is_inotify(descriptor: int) -> bool:
    with suppress(OSError):
        return os.readlink(f"/proc/self/fd/{descriptor}") == "anon_inode:inotify"
    return False
