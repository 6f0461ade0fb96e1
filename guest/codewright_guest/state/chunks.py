"""Saved state travels as chunks that are named by their SHA-256, so an unchanged one stays home.

The sizes are those of src/kernel/state/chunks.ts, so that a file which the host has already, such
as an upload, is cut at the same places here.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from hashlib import sha256
from io import RawIOBase
from time import monotonic
from typing import Any

from ..channel import Channel, Message

CHUNK_BYTES = 128 * 1024
# What is left after the last whole chunk is cut finer, so that a short append changes little.
_TAIL_BYTES = 8 * 1024
# A batch is small enough to stay in the processor's cache, and to fit in the pipes on its way.
_BATCH_CHUNKS = 2
_BATCHES_AHEAD = 4
_HEARTBEAT_SECONDS = 1


class _Exchange:
    """One save or load. The host asks again, with a `skip`, if a variable's code got it stuck."""

    def __init__(self, channel: Channel, request: Message) -> None:
        self.skip: list[str] | None = request.get("skip")
        self._channel = channel

    def announce(self, variable: str) -> None:
        """Tells the host which variable is next, so that it knows whom to blame for a crash."""
        if self.skip is not None:
            self._channel.send({"type": "progress", "variable": variable})


class Sink(_Exchange):
    """Sends the host each chunk that it lacks."""

    def __init__(self, channel: Channel, request: Message) -> None:
        super().__init__(channel, request)
        self.known = set(request["known"])
        self._heard_at = monotonic()

    def put(self, data: bytes | bytearray | memoryview, *, is_text: bool) -> list[str]:
        """The host masks API keys in what `is_text`, and keeps all else as it is."""
        view, hashes, start = memoryview(data), [], 0
        while start < len(view):
            size = CHUNK_BYTES if len(view) - start >= CHUNK_BYTES else _TAIL_BYTES
            chunk = view[start : start + size]
            hashes.append(sha256(chunk).hexdigest())
            if hashes[-1] not in self.known:
                self.known.add(hashes[-1])
                self._channel.send({"type": "chunk", "isText": is_text}, chunk)
            self.beat()
            start += size
        return hashes

    def beat(self) -> None:
        """The host stops a save that has fallen silent."""
        if monotonic() - self._heard_at > _HEARTBEAT_SECONDS:
            self._channel.send({"type": "progress"})
            self._heard_at = monotonic()


class Source(_Exchange):
    """Asks the host for chunks, a few batches ahead of their use."""

    _awaited = 0

    def fetch(self, hashes: Sequence[str]) -> Iterator[memoryview]:
        """A later call ends the use of an earlier one's chunks."""
        self.settle()
        starts = range(0, len(hashes), _BATCH_CHUNKS)
        batches = deque(hashes[start : start + _BATCH_CHUNKS] for start in starts)
        while batches or self._awaited:
            while batches and self._awaited < _BATCHES_AHEAD:
                self._channel.send({"type": "fetch", "hashes": batches.popleft()})
                self._awaited += 1
            reply, payload = self._channel.next_request()
            self._awaited -= 1
            start = 0
            for size in reply["sizes"]:
                yield memoryview(payload)[start : start + size]
                start += size

    def read(self, hashes: Sequence[str]) -> bytes:
        return b"".join(self.fetch(hashes))

    def settle(self) -> None:
        """Takes the batches that were asked for and never used."""
        while self._awaited:
            self._channel.next_request()
            self._awaited -= 1


class ChunkReader(RawIOBase):
    """Chunks as a file."""

    def __init__(self, chunks: Iterator[memoryview]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        rest = self._rest or next(self._chunks, self._rest)
        size = min(len(target), len(rest))
        target[:size], self._rest = rest[:size], rest[size:]
        return size
