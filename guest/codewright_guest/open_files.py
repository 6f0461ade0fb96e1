"""The files that cells have left open."""

import gc
import sys
from collections.abc import Container
from contextlib import suppress
from fcntl import F_GETFL, fcntl
from io import BufferedRandom, BufferedWriter, TextIOWrapper
from os import O_RDWR, O_WRONLY, close, fstat, listdir
from stat import S_ISREG
from weakref import WeakSet

_DESCRIPTORS = "/dev/fd" if sys.platform == "darwin" else "/proc/self/fd"
_BUFFERED = (TextIOWrapper, BufferedWriter, BufferedRandom)


def open_descriptors() -> list[int]:
    """The last may be the one that the listing itself used."""
    with suppress(OSError):
        return [int(name) for name in listdir(_DESCRIPTORS)]
    return []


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

    def _flush_known(self) -> set[int]:
        descriptors = set()
        for file in list(self._files):
            with suppress(Exception):
                descriptors.add(file.fileno())
                file.flush()
        return descriptors
