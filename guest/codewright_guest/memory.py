"""How much memory a runner holds."""

import os
import sys
from contextlib import suppress

_open = open


def private_bytes() -> int:
    """The process's memory that no file backs, or 0 where the system does not say."""
    resident, shared = _resident_and_shared()
    return resident - shared


class PeakMemory:
    """The most that the runner has held since this was made. On wasm, the size of its heap."""

    def __init__(self) -> None:
        # A jail may forbid this. The system's mark then counts only once it has risen.
        with suppress(OSError), _open("/proc/self/clear_refs", "wb", buffering=0) as file:
            file.write(b"5")
        self._old_mark = _high_water_mark()
        self._seen = private_bytes()

    def look(self) -> None:
        self._seen = max(self._seen, private_bytes())

    @property
    def bytes(self) -> int:
        self.look()
        mark = _high_water_mark()
        counts = mark > self._old_mark or not self._seen
        return max(self._seen, mark - _resident_and_shared()[1] if counts else 0)


def _resident_and_shared() -> tuple[int, int]:
    with suppress(OSError), _open("/proc/self/statm", "rb", buffering=0) as file:
        _, resident, shared, *_ = map(int, file.read(256).split())
        page_bytes = os.sysconf("SC_PAGE_SIZE")
        return resident * page_bytes, shared * page_bytes
    return 0, 0


def _high_water_mark() -> int:
    if sys.platform == "emscripten":
        from ctypes import pythonapi

        return int(pythonapi.sbrk(0)) % 2**32
    from resource import RUSAGE_SELF, getrusage

    return getrusage(RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
