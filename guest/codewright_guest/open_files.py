"""The files that cells have left open: flushing them, and whether they can outlast an undo."""

import gc
import sys
from collections.abc import Collection, Container
from contextlib import suppress
from fcntl import F_GETFL, fcntl
from io import BufferedRandom, BufferedWriter, TextIOWrapper
from os import O_APPEND, O_RDWR, O_WRONLY, SEEK_CUR, SEEK_SET, close, fstat, listdir, lseek, stat
from stat import S_IFCHR, S_IFDIR, S_IFMT, S_IFREG, S_ISREG
from typing import NamedTuple
from weakref import WeakSet

_DESCRIPTORS = "/dev/fd" if sys.platform == "darwin" else "/proc/self/fd"
_BUFFERED = (TextIOWrapper, BufferedWriter, BufferedRandom)

# Descriptors that the runner has opened for itself since it began. An undo does them no harm.
runners_own: set[int] = set()


def open_descriptors() -> list[int]:
    """The last may be the one that the listing itself used."""
    with suppress(OSError):
        return [int(name) for name in listdir(_DESCRIPTORS)]
    return []


def _has_only(own: Collection[int]) -> bool:
    """From Linux 6.2 the folder's size is their count, which is far quicker to get than a list."""
    try:
        return stat(_DESCRIPTORS).st_size == len(own) and all(
            fcntl(each, F_GETFL) >= 0 for each in own
        )
    except OSError:
        return False


def close_all_but(kept: Container[int]) -> None:
    """`os.closerange` tries every number in turn, where Python was built for an older system."""
    for descriptor in open_descriptors():
        if descriptor not in kept:
            with suppress(OSError):
                close(descriptor)


def _writes_to_file(descriptor: int) -> bool:
    try:
        is_file = S_ISREG(fstat(descriptor).st_mode)
        return is_file and bool(fcntl(descriptor, F_GETFL) & (O_WRONLY | O_RDWR))
    except OSError:
        return False


def _identify(descriptors: set[int]) -> set[tuple[int, int]]:
    with suppress(OSError):
        return {(descriptor, fstat(descriptor).st_ino) for descriptor in descriptors}
    return set()


class Flusher:
    """A script's files are flushed when it exits. A kernel's must be when a cell ends."""

    def __init__(self) -> None:
        self._files: WeakSet[TextIOWrapper | BufferedWriter | BufferedRandom] = WeakSet()
        # Descriptors, with their inodes, that no file object stands behind, such as SQLite's.
        self._bare: set[tuple[int, int]] = set()

    def flush(self) -> None:
        writable = set(filter(_writes_to_file, open_descriptors()))
        if not writable:
            return
        # Walking the heap is slow, so it is done only when a descriptor is new.
        if not _identify(writable - self._flush_known()) <= self._bare:
            self._files = WeakSet(each for each in gc.get_objects() if type(each) in _BUFFERED)
            self._bare = _identify(writable - self._flush_known())

    def text_descriptors(self) -> set[int]:
        """Those that text is written to as it is, with no compressor or the like between."""
        descriptors = set()
        for file in list(self._files):
            with suppress(Exception):
                if type(getattr(file, "buffer", None)) in _BUFFERED:
                    descriptors.add(file.fileno())
        return descriptors

    def _flush_known(self) -> set[int]:
        descriptors = set()
        for file in list(self._files):
            with suppress(Exception):
                descriptors.add(file.fileno())
                file.flush()
        return descriptors


class _FileState(NamedTuple):
    """What a checkpoint shares of a descriptor with the cell, rather than copies."""

    kind: int
    offset: int | None
    # Once this has changed, what the file's user remembers of it is wrong: SQLite would roll back
    # what has since been committed, and gzip would go on from the middle of its stream.
    stamp: tuple[int, ...] | None

    @classmethod
    def of(cls, descriptor: int, is_text: bool) -> "_FileState | None":
        try:
            status, flags = fstat(descriptor), fcntl(descriptor, F_GETFL)
            kind = S_IFMT(status.st_mode)
            if kind == S_IFDIR:
                return cls(kind, None, (lseek(descriptor, 0, SEEK_CUR),))
            if kind != S_IFREG:
                return cls(kind, None, None)
            is_log = is_text and flags & O_APPEND
            remembers = flags & (O_WRONLY | O_RDWR) and not is_log
            stamp = (status.st_size, status.st_mtime_ns, status.st_nlink) if remembers else None
            return cls(kind, lseek(descriptor, 0, SEEK_CUR), stamp)
        except OSError:
            return None


class OpenFiles:
    """The descriptors that cells hold, as they stand at a checkpoint."""

    def __init__(self, own_descriptors: Collection[int], flusher: Flusher) -> None:
        self._states: dict[int, _FileState] = {}
        own_descriptors = {*own_descriptors, *runners_own}
        if _has_only(own_descriptors):
            return
        loop = sys.modules.get("codewright_guest.event_loop")
        harmless = loop.own_descriptors() if loop else ()
        self._text = flusher.text_descriptors()
        self._states = {
            descriptor: state
            for descriptor in open_descriptors()
            if descriptor not in own_descriptors and descriptor not in harmless
            if (state := _FileState.of(descriptor, descriptor in self._text))
        }

    @property
    def could_spoil_undo(self) -> bool:
        states = self._states.values()
        return any(state.stamp or state.kind not in (S_IFREG, S_IFCHR) for state in states)

    def put_back(self) -> bool:
        """Restores offsets. False if the undone cell may have changed what cannot be put back."""
        for descriptor, before in self._states.items():
            if before.offset is not None:
                lseek(descriptor, before.offset, SEEK_SET)
            now = _FileState.of(descriptor, descriptor in self._text)
            if before.kind not in (S_IFREG, S_IFDIR, S_IFCHR) or now != before:
                return False
        return True
