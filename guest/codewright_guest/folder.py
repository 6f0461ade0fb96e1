"""The kernel's working folder: what changed in it, and files to and from the host."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from os import getcwd, listdir, makedirs, remove, replace, scandir, stat, stat_result, urandom
from os.path import dirname, join, lexists, realpath, splitext
from stat import S_ISREG
from time import time_ns
from typing import NamedTuple
from zlib import crc32

from .channel import Message

# More than the default disk can hold.
MAX_LISTED_FILES = 100_000
# With these, a listing fits in a frame even if each character has to be escaped.
_MAX_LISTED_CHARS = 3_000_000
_MAX_TEMPORARY_FILES = 5000
_MAX_NAMED_FILES = 200

# File times are coarse, so a rewrite soon after a look can leave size and time as they were.
# Small files that are that fresh are compared by content as well.
FRESH_NS = 20_000_000
_MAX_COMPARED_BYTES = 1024 * 1024

# Kernels may share a folder, so each upload in progress has a name of its own that starts so.
PARTIAL_UPLOAD = ".codewright-upload-"

_NO_CHANGES: Message = {"changed": [], "removed": []}

_open = open

# The paths of the mounts. One that keeps its own path may lie in a folder of the kernel's.
mounts: set[str] = set()


def _is_empty(folder: str) -> bool:
    """Most are. After a checkpoint's fork, each object that a walk touches costs a page fault."""
    try:
        return not listdir(folder)
    except OSError:
        return False


def statuses_in(folder: str) -> dict[str, stat_result]:
    """By name, following no link. From a descriptor, so that the path is looked up only once."""
    found = {}
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in listdir(descriptor):
            try:  # noqa: SIM105 (this is run for every file, and `suppress` is slow)
                found[name] = stat(name, dir_fd=descriptor, follow_symlinks=False)
            except FileNotFoundError:
                pass
    finally:
        os.close(descriptor)
    return found


def _copy_permissions(old: str, new: str) -> None:
    """There may be no old file, and not every file system has permissions."""
    with suppress(OSError):
        if S_ISREG(mode := stat(old, follow_symlinks=False).st_mode):
            os.chmod(new, mode & 0o777)


class _Seen(NamedTuple):
    stamp: tuple[int, int, int]
    checksum: int | None

    def listed_as(self, name: str) -> Message:
        size, modified_ns, inode = self.stamp
        return {"name": name, "size": size, "stamp": f"{modified_ns} {inode}"}


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path
        self._seen: dict[str, _Seen] = {}
        self._partial = ""

    @property
    def is_empty(self) -> bool:
        """As of the last look."""
        return not self._seen

    def changes(self, *, remember: bool = True) -> Message:
        """The files made, changed and removed since the last look that was remembered."""
        if not self._seen and _is_empty(self.path):
            return _NO_CHANGES
        listed = islice(self._walk(), MAX_LISTED_FILES)
        before, seen = self._seen, {name: self._look(name, status) for name, status in listed}
        changed = [now.listed_as(name) for name, now in seen.items() if self._differs(name, now)]
        is_whole = len(seen) < MAX_LISTED_FILES
        removed = [name for name in before if name not in seen] if is_whole else []
        if remember:
            self._seen = seen

        changes = {"changed": changed, "removed": removed}
        if sum(len(each["name"]) for each in changed) + sum(map(len, removed)) > _MAX_LISTED_CHARS:
            changes, is_whole = {"changed": changed[:500], "removed": removed[:500]}, False
        return changes if is_whole else {**changes, "isPartial": True}

    def add(self, name: str, data: bytes) -> str:
        """Writes a file as the cell's own, and gives its name. No other file is replaced."""
        stem, extension = splitext(name)
        for number in count(2):
            path = join(self.path, name)
            if not lexists(path):
                makedirs(dirname(path), exist_ok=True)
                with _open(path, "wb") as file:
                    file.write(data)
                break
            with suppress(OSError):
                if self.read(name, 0, len(data) + 1) == data:
                    break
            name = f"{stem} ({number}){extension}"
        # The cell may have moved to another folder.
        return name if getcwd() == self.path else path

    def read(self, name: str, offset: int, size: int) -> bytes:
        path = join(self.path, name)
        if not S_ISREG(stat(path).st_mode):
            raise OSError("it is not a regular file")
        with _open(path, "rb") as file:
            file.seek(offset)
            return file.read(size)

    def write(self, name: str, chunk: bytes, *, first: bool, last: bool) -> None:
        """A file appears whole or not at all, and does not count as a cell's change."""
        path = join(self.path, name)
        if first:
            # Beside its place, as the first Landlock lets no file move to another folder.
            self._partial = join(dirname(path), PARTIAL_UPLOAD + urandom(8).hex())
        partial = self._partial
        try:
            if first:
                if not f"{realpath(dirname(path))}/".startswith(join(self.path, "")):
                    raise OSError("a link leads it out of the working folder")
                makedirs(dirname(path), exist_ok=True)
            # Chunks that were sent behind one that failed find no file, and so fail too.
            with _open(partial, "wb" if first else "r+b") as file:
                file.seek(0, os.SEEK_END)
                file.write(chunk)
            if last:
                _copy_permissions(path, partial)
                replace(partial, path)
                self._seen[name] = self._look(name, stat(path))
        except OSError:
            self._partial = ""
            with suppress(OSError):
                remove(partial)
            raise

    def listing_of(self, name: str) -> Message:
        """A file that has just been written, as `changes` would give it."""
        return {"changed": [self._seen[name].listed_as(name)], "removed": []}

    def _walk(self) -> Iterator[tuple[str, stat_result]]:
        prefixes = [""]
        for prefix in prefixes:
            with suppress(OSError), scandir(join(self.path, prefix)) as entries:
                for entry in sorted(entries, key=lambda each: each.name):
                    if entry.name.startswith(PARTIAL_UPLOAD) or entry.path in mounts:
                        continue
                    if entry.is_file(follow_symlinks=False):
                        yield prefix + entry.name, entry.stat(follow_symlinks=False)
                    elif entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__":
                        prefixes.append(f"{prefix}{entry.name}/")

    def _look(self, name: str, status: stat_result) -> _Seen:
        is_fresh = time_ns() - status.st_ctime_ns < FRESH_NS
        compare = is_fresh and status.st_size <= _MAX_COMPARED_BYTES
        stamp = (status.st_size, status.st_mtime_ns, status.st_ino)
        return _Seen(stamp, self._checksum(name) if compare else None)

    def _differs(self, name: str, now: _Seen) -> bool:
        earlier = self._seen.get(name)
        if earlier is None or earlier.stamp != now.stamp:
            return True
        return earlier.checksum is not None and earlier.checksum != self._checksum(name)

    def _checksum(self, name: str) -> int | None:
        with suppress(OSError):
            return crc32(self.read(name, 0, _MAX_COMPARED_BYTES))
        return None


class TemporaryFolder:
    """Code may save a result here, where no user would get it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._seen: set[tuple[int, int, str]] = set()

    def written(self) -> list[str]:
        """The latest files since the last look, but for hidden ones, such as caches."""
        if _is_empty(self.path):
            return []
        before, self._seen = self._seen, set(islice(self._walk(), _MAX_TEMPORARY_FILES))
        latest = sorted(self._seen - before)[-_MAX_NAMED_FILES:]
        return sorted(path for _, _, path in latest)

    def _walk(self) -> Iterator[tuple[int, int, str]]:
        folders = [self.path]
        for folder in folders:
            with suppress(OSError), scandir(folder) as entries:
                for entry in entries:
                    is_hidden = entry.name.startswith((".", "pytest-of-", "__pycache__"))
                    if is_hidden or entry.path in mounts:
                        continue
                    if entry.is_file(follow_symlinks=False):
                        status = entry.stat()
                        yield status.st_ctime_ns, status.st_size, entry.path
                    elif entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
