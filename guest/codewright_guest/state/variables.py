"""A cell's variables as one pickle, so that what they share stays shared.

A pickle refers to its earlier objects by their count, so a variable that gains an object changes
the bytes of those after it. So large variables come first, where small ones cannot disturb them.
"""

import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pickle import PickleBuffer, PicklingError, Unpickler
from typing import Any
from zlib import crc32

from ..channel import Message
from ..plain_forms import is_instance
from .chunks import CHUNK_BYTES, ChunkReader, Sink, Source
from .reducers import VariablePickler

_LARGE_BYTES = 256 * 1024
# Small variables share chunks. About one name in this many ends one.
_NAMES_TO_A_CHUNK = 8
# Enough for a linked list of a thousand nodes, and well within a thread's stack.
_RECURSION_LIMIT = 5000
_SCALARS = (int, float, bool, type(None))
_STUCK = "it crashed Python, or took too long"


class _LargeError(BaseException):
    """Ends a trial that has shown all that was asked of it."""


class _Trial:
    """A file that keeps nothing."""

    def __init__(self, room: int) -> None:
        self._room = room

    def write(self, data: Any) -> None:
        self._room -= memoryview(data).nbytes
        if self._room < 0:
            raise _LargeError


class _Writer:
    """Cuts a pickle and its buffers into chunks as they come."""

    def __init__(self, sink: Sink, max_bytes: int) -> None:
        self.parts: list[Message] = []
        self.pickled_bytes = self.total_bytes = 0
        self._sink = sink
        self._max_bytes = max_bytes
        self._hashes: list[str] = []
        self._held = bytearray()
        self._buffer_count = 0
        # By address and size. Holding a buffer keeps its address from being used again.
        self._shared: dict[object, tuple[int, object]] = {}

    def write(self, data: Any) -> None:
        view = memoryview(data).cast("B")
        self._count(len(view))
        self.pickled_bytes += len(view)
        while view:
            room = CHUNK_BYTES - len(self._held)
            self._held += view[:room]
            view = view[room:]
            if len(self._held) == CHUNK_BYTES:
                self._flush()

    def add_buffer(self, buffer: PickleBuffer) -> None:
        with buffer.raw() as view:
            # Arrow never changes its data, so arrays that had it in common can have that again.
            arrow = view.obj if is_instance(view.obj, "pyarrow", "Buffer") else None
            place = arrow and (getattr(arrow, "address", 0), len(view))
            if place in self._shared:
                self.parts.append({"buffer": 0, "hashes": [], "sameAs": self._shared[place][0]})
            else:
                self._count(len(view))
                hashes = self._sink.put(view, is_text=False)
                self.parts.append({"buffer": len(view), "hashes": hashes})
                if place:
                    self._shared[place] = (self._buffer_count, arrow)
        self._buffer_count += 1

    def cut(self) -> list[str]:
        """Begins a new chunk, and gives those since the last cut."""
        self._flush()
        hashes, self._hashes = self._hashes, []
        if hashes:
            self.parts.append({"pickle": True, "hashes": hashes})
        return hashes

    def _flush(self) -> None:
        self._hashes += self._sink.put(bytes(self._held), is_text=True)
        self._held.clear()

    def _count(self, size: int) -> None:
        self.total_bytes += size
        if self.total_bytes > self._max_bytes:
            raise PicklingError(f"the variables come to over {self._max_bytes >> 20} MB when saved")


class VariableSaver:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.saved_bytes = 0
        # The large variables, in the order that they are saved in, with their last chunks.
        self.large: dict[str, list[str]] = {}
        self._namespace = namespace
        # By name, the ids of the values that were saved last time, that failed, and that got stuck.
        self._saved: dict[str, int] = {}
        self._failed: dict[str, int] = {}
        self._stuck: dict[str, int] = {}

    def save(
        self, variables: dict[str, Any], sink: Sink, max_bytes: int
    ) -> tuple[list[Message], dict[str, str]]:
        """Gives the parts of the pickle, and why each variable that is not in it is not."""
        self._stuck |= {name: id(variables.get(name)) for name in sink.skip or ()}
        with _deep_recursion():
            reasons = self._try_each(variables, sink)
            while True:
                names = [name for name in self.large if name in variables] + list(variables)
                kept = {name: variables[name] for name in names if name not in reasons}
                writer = _Writer(sink, max_bytes)
                if not (failure := self._dump(kept, writer, sink)):
                    break
                reasons |= failure

        self.saved_bytes = writer.total_bytes
        self._saved = {name: id(value) for name, value in kept.items()}
        self._failed = {name: id(variables[name]) for name in reasons}
        return [{"count": len(kept), "large": list(self.large)}, *writer.parts], reasons

    def _try_each(self, variables: dict[str, Any], sink: Sink) -> dict[str, str]:
        """Looks at each new value alone, since a failure in the real dump begins that again."""
        reasons = {}
        for name, value in variables.items():
            if self._stuck.get(name) == id(value):
                reasons[name] = _STUCK
            elif self._saved.get(name) != id(value) and type(value) not in _SCALARS:
                sink.announce(name)
                trial = _Trial(sys.maxsize if self._failed.get(name) == id(value) else _LARGE_BYTES)
                try:
                    pickler = VariablePickler(trial, self._namespace, lambda _buffer: None)
                    pickler.dump_variable(name, value)
                except _LargeError:
                    self.large.setdefault(name, [])
                except BaseException as error:
                    reasons[name] = reason_of(error)
                sink.beat()
        return reasons

    def _dump(self, variables: dict[str, Any], writer: _Writer, sink: Sink) -> dict[str, str]:
        """Gives the variable that stopped it, if one did."""
        pickler = VariablePickler(writer, self._namespace, writer.add_buffer)
        large = {}
        for name, value in variables.items():
            sink.announce(name)
            start = writer.pickled_bytes
            try:
                pickler.dump_variable(name, value)
            except BaseException as error:
                return {name: reason_of(error)}
            if writer.pickled_bytes - start > _LARGE_BYTES:
                large[name] = writer.cut()
            elif name in self.large or crc32(ascii(name).encode()) % _NAMES_TO_A_CHUNK == 0:
                writer.cut()
        writer.cut()

        # The first large one that changed is likely to do so again, and goes behind the others.
        changed = (name for name in large if self.large.get(name) not in ([], large[name]))
        if restless := next(changed, None):
            large[restless] = large.pop(restless)
        self.large = large

        for name in sorted(pickler.sources):
            if name.startswith("<cell ") and name in linecache.cache:
                writer.parts.append({"source": name, "lines": linecache.getlines(name)})
        return {}


def load_variables(parts: list[Message], names: dict[str, Any], source: Source) -> dict[str, str]:
    """Binds those that load, and says why the others do not. No code of a skipped one is run."""
    for part in parts:
        if "source" in part:
            linecache.cache[part["source"]] = (0, None, part["lines"], part["source"])
    count = next(part["count"] for part in parts if "count" in part)
    buffers = _fetch_buffers([part for part in parts if "buffer" in part], source)
    hashes = [each for part in parts if "pickle" in part for each in part["hashes"]]

    def open_with(kind: Any) -> Any:
        return kind(BufferedReader(ChunkReader(source.fetch(hashes))), buffers=buffers)

    if source.skip is None:
        try:
            unpickler = open_with(Unpickler)
            for _ in range(count):
                name = unpickler.load()
                names[name] = unpickler.load()
            return {}
        except MemoryError:
            raise
        except BaseException:
            unpickler = None

    from .salvage import Salvager

    failures = _salvage(open_with(Salvager), count, names, source)
    if any(isinstance(cause, NameError) for cause in failures.values()):
        # Loading it ran a function that needs a later variable, which is there now.
        failures = _salvage(open_with(Salvager), count, names, source)
    return {name: reason_of(cause) for name, cause in failures.items()}


def _salvage(
    salvager: Any, count: int, namespace: dict[str, Any], source: Source
) -> dict[str, BaseException]:
    failures = {}
    for _ in range(count):
        name = salvager.load()
        source.announce(name)
        salvager.refusal = PicklingError(_STUCK) if name in (source.skip or ()) else None
        namespace[name] = salvager.load()
        if cause := salvager.why_broken(namespace[name]):
            failures[name] = cause
            del namespace[name]
    return failures


def _fetch_buffers(parts: list[Message], source: Source) -> list[memoryview]:
    """Two that merely have the same bytes must not be one."""
    chunks = source.fetch([each for part in parts for each in part["hashes"]])
    buffers: list[memoryview] = []
    for part in parts:
        if "sameAs" in part:
            buffers.append(buffers[part["sameAs"]])
            continue
        buffers.append(rest := _allocate(part["buffer"]))
        while rest:
            chunk = next(chunks)
            rest[: len(chunk)], rest = chunk, rest[len(chunk) :]
    return buffers


def _allocate(size: int) -> memoryview:
    """NumPy asks for huge pages, which are several times quicker to fill."""
    numpy = sys.modules.get("numpy")
    return memoryview(numpy.empty(size, "u1") if numpy else bytearray(size))


def reason_of(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "there was not enough memory; raise limits.memoryMb"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    try:
        return str(error)[:200] or type(error).__name__
    except BaseException:
        return type(error).__name__


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
