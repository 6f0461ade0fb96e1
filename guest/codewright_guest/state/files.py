"""A folder as a list of entries and back, with modes, times, links and the order of listings."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from errno import ENXIO
from time import time_ns

from ..channel import Message
from ..folder import FRESH_NS, PARTIAL_UPLOAD, mounts
from .chunks import CHUNK_BYTES, Sink, Source

_Stamp = tuple[int, int, int, int]
# Where a stretch of a file begins, and its chunks. Only a sparse file has several.
_Extent = tuple[int, list[str]]

_BLOCK_BYTES = 512
_open = open


class FileSaver:
    """Remembers each file's chunks, so that only those that changed are read again."""

    def __init__(self) -> None:
        self.saved_bytes = 0
        self._earlier: dict[_Stamp, list[_Extent]] = {}
        self._read: dict[_Stamp, list[_Extent]] = {}
        self._room = 0

    def begin(self, max_bytes: int) -> None:
        self._earlier, self._read = self._read, {}
        self.saved_bytes, self._room = 0, max_bytes

    def save(self, root: str, sink: Sink, dropped: dict[str, str]) -> list[Message]:
        """Each folder comes before what is in it. What cannot be saved is added to `dropped`."""
        entries: list[Message] = []
        first_names: dict[int, str] = {}
        names = [""]
        with ExitStack() as modes:
            for name in names:
                path = os.path.join(root, name)
                try:
                    status = os.lstat(path)
                    _make_readable(path, status, modes)
                    entry = self._describe(path, status, sink, first_names.get(status.st_ino))
                    if stat.S_ISDIR(status.st_mode):
                        names += (
                            os.path.join(name, child)
                            for child in os.listdir(path)
                            if not child.startswith(PARTIAL_UPLOAD)
                            and os.path.join(path, child) not in mounts
                        )
                except FileNotFoundError:
                    continue
                except OSError as error:
                    dropped[path] = error.strerror or str(error)
                    continue
                if status.st_nlink > 1 and "extents" in entry:
                    first_names[status.st_ino] = name
                times = [status.st_atime_ns, status.st_mtime_ns]
                entries.append({"name": name, "mode": status.st_mode, "times": times, **entry})
                sink.beat()
        return entries

    def _describe(
        self, path: str, status: os.stat_result, sink: Sink, same_as: str | None
    ) -> Message:
        if stat.S_ISLNK(status.st_mode):
            return {"target": os.readlink(path)}
        if stat.S_ISDIR(status.st_mode) or stat.S_ISFIFO(status.st_mode):
            return {}
        if not stat.S_ISREG(status.st_mode):
            raise OSError("it is a socket or a device")
        if same_as is not None:
            return {"sameAs": same_as}

        spans = _data_spans(path, status)
        used_bytes = sum(end - start for start, end in spans)
        if self.saved_bytes + used_bytes > self._room:
            raise OSError(f"the files are over {self._room >> 20} MB; raise limits.diskMb")
        self.saved_bytes += used_bytes

        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        is_settled = time_ns() - status.st_ctime_ns > FRESH_NS
        extents = self._earlier.get(stamp)
        if extents is None or not all(sink.known.issuperset(hashes) for _, hashes in extents):
            extents = list(_read_extents(path, spans, sink))
        if is_settled:
            self._read[stamp] = extents
        return {"size": status.st_size, "extents": extents}


def _make_readable(path: str, status: os.stat_result, modes: ExitStack) -> None:
    needed = 0o500 if stat.S_ISDIR(status.st_mode) else 0o400
    if not stat.S_ISLNK(status.st_mode) and status.st_mode & needed != needed:
        os.chmod(path, status.st_mode | needed)
        modes.callback(os.chmod, path, status.st_mode)


def _read_extents(path: str, spans: list[tuple[int, int]], sink: Sink) -> Iterator[_Extent]:
    with _open(path, "rb") as file:
        for start, end in spans:
            hashes = []
            file.seek(start)
            for offset in range(start, end, CHUNK_BYTES):
                hashes += sink.put(file.read(min(CHUNK_BYTES, end - offset)), is_text=False)
            yield start, hashes


def _data_spans(path: str, status: os.stat_result) -> list[tuple[int, int]]:
    """The stretches of a file that are no holes."""
    whole = [(0, status.st_size)]
    if status.st_blocks * _BLOCK_BYTES >= status.st_size or not hasattr(os, "SEEK_DATA"):
        return whole
    spans, end = [], 0
    with _open(path, "rb", buffering=0) as file:
        try:
            while end < status.st_size:
                start = os.lseek(file.fileno(), end, os.SEEK_DATA)
                end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
                spans.append((start, end))
        except OSError as error:
            # This alone says that only a hole is left.
            return spans if error.errno == ENXIO else whole
    return spans


def hashes_in(entries: list[Message]) -> list[str]:
    extents = (extent for entry in entries for extent in entry.get("extents", ()))
    return [each for _, hashes in extents for each in hashes]


def beside(root: str, entries: list[Message]) -> list[Message]:
    """Those whose names are free, for a state that had no workspace and is loaded into one."""

    def is_free(name: str) -> bool:
        path = os.path.join(root, name)
        if os.path.lexists(path):
            return False
        parent = os.path.dirname(path)
        is_open = os.path.isdir(parent) and not os.path.islink(parent.rstrip("/"))
        return is_open or is_free(os.path.dirname(name))

    return [*entries[:1], *(entry for entry in entries[1:] if is_free(entry["name"]))]


def restore(root: str, entries: list[Message], source: Source) -> None:
    """Fills an empty folder."""
    if len(entries) > 1:
        _make_all(root, _in_order_of_making(root, entries[1:]), source)

    # Innermost first, as making or changing an entry needs its folder to be open.
    for entry in reversed(entries):
        path = os.path.join(root, entry["name"])
        # The root may be another user's, and not every system can set a link's times.
        with suppress(OSError, NotImplementedError):
            if "target" not in entry:
                os.chmod(path, stat.S_IMODE(entry["mode"]))
            os.utime(path, ns=tuple(entry["times"]), follow_symlinks="target" not in entry)


def _in_order_of_making(root: str, entries: list[Message]) -> list[Message]:
    """Some file systems list the newest entry first, and some the oldest."""
    probes = [f"{PARTIAL_UPLOAD}{letter}" for letter in "ab"]
    for name in probes:
        os.mkdir(os.path.join(root, name))
    lists_newest_first = [name for name in os.listdir(root) if name in probes] != probes
    for name in probes:
        os.rmdir(os.path.join(root, name))

    if not lists_newest_first:
        return entries
    # The sort is stable, so each folder's entries stay reversed.
    backwards = entries[::-1]
    return sorted(backwards, key=lambda entry: entry["name"].count("/"))


def _make_all(root: str, entries: list[Message], source: Source) -> None:
    chunks = source.fetch(hashes_in(entries))
    # Any of a file's names may be the first to be made.
    made: dict[str, str] = {}
    for entry in entries:
        path = os.path.join(root, entry["name"])
        if stat.S_ISDIR(entry["mode"]):
            os.makedirs(path, exist_ok=True)
        elif stat.S_ISFIFO(entry["mode"]):
            os.mkfifo(path)
        elif "target" in entry:
            os.symlink(entry["target"], path)
        else:
            first = made.setdefault(entry.get("sameAs") or entry["name"], path)
            if first != path:
                os.link(first, path)
            _write(path, entry, chunks)


def _write(path: str, entry: Message, chunks: Iterator[memoryview]) -> None:
    with _open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        for start, hashes in entry.get("extents", ()):
            file.seek(start)
            for _ in hashes:
                file.write(next(chunks))
        if "size" in entry:
            file.truncate(entry["size"])
