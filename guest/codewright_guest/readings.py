"""Records what a cell reads of the clock and of entropy, and gives that back if it is run again.

Readings are kept by the line that took them, since a first import or a progress bar would shift a
single list. Child processes, `/dev/urandom` and compiled libraries are not covered.
"""

import gc
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from . import libraries
from .channel import from_json, to_json

_MAX_PER_SITE = 1000
_MAX_READINGS = 5000
_MAX_ENTROPY_BYTES = 64
_WALL_CLOCKS = ("time", "time_ns")
# Libraries keep their deadlines by these, so only a cell's own readings are given back.
_STOPWATCHES = ("monotonic", "perf_counter", "process_time")


class _Recorded:
    """Not a function, which would become a method if a class held it."""

    def __init__(self, read: Callable[..., Any], real: Any) -> None:
        self._read = read
        self.__wrapped__ = real
        self.__name__ = self.__qualname__ = real.__name__
        self.__module__, self.__doc__ = real.__module__, real.__doc__

    def __call__(self, *arguments: Any) -> Any:
        return self._read(*arguments)

    def __reduce__(self) -> str:
        return str(self.__name__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class Readings:
    def __init__(self) -> None:
        self._room = 0
        self._pid = 0
        self._counts: dict[tuple[str, str, int], int] = {}
        self._earlier: dict[tuple[str, str, int], deque[Any]] = {}
        self._unsent: list[object] = []

    def install(self) -> None:
        """Before any cell, so that `from time import time` gets the recorded one."""
        for name in (*_WALL_CLOCKS, *_STOPWATCHES, *(f"{each}_ns" for each in _STOPWATCHES)):
            real = getattr(time, name)
            setattr(time, name, _Recorded(self._clock(name, real), real))

        real_urandom, real_time = os.urandom, time.time.__wrapped__  # type: ignore[attr-defined]

        def urandom(size: int) -> bytes:
            if size > _MAX_ENTROPY_BYTES:
                return real_urandom(size)
            return bytes.fromhex(self._take(f"urandom {size}", real_urandom(size).hex(), 3))

        os.urandom = _Recorded(urandom, real_urandom)
        os.urandom.__module__ = "os"
        libraries.when_imported("random", _seed_from_urandom)
        libraries.when_imported(
            "datetime",
            lambda module: _read_clock_in(module, lambda: self._take("now", real_time(), 3)),
        )

    def begin_cell(self, earlier: list[str] | None) -> None:
        """Records if `earlier` is there. That holds what the cell's first run took."""
        self._room, self._pid = 0 if earlier is None else _MAX_READINGS, os.getpid()
        self._counts, self._earlier, self._unsent = {}, {}, []
        for *site, value in (reading for text in earlier or () for reading in from_json(text)):
            self._earlier.setdefault(tuple(site), deque()).append(value)
        if earlier is not None and "tempfile" in sys.modules:
            # It seeds a generator once, which a cell that is run again would not find as it was.
            vars(sys.modules["tempfile"])["_name_sequence"] = None

    def end_cell(self) -> None:
        self._room = 0

    def take_unsent(self) -> str | None:
        unsent, self._unsent = self._unsent, []
        return to_json(unsent) if unsent else None

    def _clock(self, name: str, real: Callable[[], float]) -> Callable[[], float]:
        is_for_all = name in _WALL_CLOCKS

        def read() -> float:
            if self._room and (is_for_all or sys._getframe(2).f_code.co_filename.startswith("<")):
                return self._take(name, real(), 3)  # type: ignore[no-any-return]
            return real()

        return read

    def _take(self, kind: str, value: Any, depth: int) -> Any:
        """`depth` counts the frames up to the line that asked."""
        if not self._room or os.getpid() != self._pid:
            return value
        try:
            frame = sys._getframe(depth)
        except ValueError:  # A thread was started on the function itself.
            return value
        site = (kind, frame.f_code.co_filename, frame.f_lineno)
        count = self._counts[site] = self._counts.get(site, 0) + 1
        if count > _MAX_PER_SITE:
            return value

        self._room -= 1
        if earlier := self._earlier.get(site):
            return earlier.popleft()
        self._unsent.append((*site, value))
        return value


def _seed_from_urandom(random: Any) -> None:
    """`Random()` would seed itself in C. `secrets`, `tempfile` and NumPy all come through here."""
    seed = random.Random.seed

    def seed_visibly(self: Any, a: Any = None, version: int = 2) -> None:
        seed(self, int.from_bytes(os.urandom(32), "big") if a is None else a, version)

    random._urandom = os.urandom
    random.Random.seed = seed_visibly
    seed_visibly.__name__, seed_visibly.__qualname__ = "seed", "Random.seed"
    seed_visibly.__module__ = "random"
    random.seed = random._inst.seed


def _read_clock_in(datetime: Any, read: Callable[[], float]) -> None:
    """`datetime` is a C type, whose own dict can be reached only through the collector."""

    def now(kind: Any, tz: Any = None) -> Any:
        return kind.fromtimestamp(read(), tz)

    def utcnow(kind: Any) -> Any:
        return kind.fromtimestamp(read(), datetime.timezone.utc).replace(tzinfo=None)

    fields = gc.get_referents(vars(datetime.datetime))[0]
    for method in (now, utcnow):
        # Compiled code may have cached the original, which must then stay alive.
        vars(method)["original"] = fields[method.__name__]
        method.__module__, method.__qualname__ = "datetime", f"datetime.{method.__name__}"
        fields[method.__name__] = classmethod(method)
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
