"""One request and its reply. The other end is src/kernel/network/requests.ts."""

import errno
import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from ..calls import Calls, ToolError
from ..channel import Message

TOOL = "http_request"
# With this, a request fits in a frame.
MAX_REQUEST_BYTES = 20 << 20
_READ = "read-body"
# After a part of this size the code is what is slow, so the next one travels while it works.
_FAST_BYTES = 256 << 10


class Reply(NamedTuple):
    status: int
    reason: str
    headers: list[tuple[str, str]]
    body: "Body"


def describe(
    method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes, timeout: object
) -> Message:
    """The arguments of the call."""
    check_size(len(body))
    joined: dict[str, str] = {}
    for name, value in headers:
        joined[name] = f"{joined[name]}, {value}" if name in joined else value
    request: Message = {"method": method.upper(), "url": url, "headers": joined}
    if isinstance(timeout, int | float) and 0 < timeout < 1e6:
        request["timeoutMs"] = timeout * 1000
    if body:
        request["body"] = body
        # Some text would be twice as long, or more, once it was escaped.
        if len(body) < MAX_REQUEST_BYTES // 8:
            with suppress(UnicodeError):
                request["body"] = body.decode()
    return request


def check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise OSError(errno.EMSGSIZE, f"a request may hold {MAX_REQUEST_BYTES >> 20} MB")


def reply_of(calls: Calls, result: Message) -> Reply:
    headers = [(name, value) for name, value in result["headers"]]
    body = result["body"]
    start = body.encode() if isinstance(body, str) else body
    return Reply(
        result["status"], result["reason"], headers, Body(calls, start, result.get("rest"))
    )


def as_socket_error(error: ToolError) -> OSError:
    """Which is what libraries, and the code that uses them, expect of a network."""
    return (TimeoutError if "timed out" in str(error) else ConnectionError)(str(error))


class Body(io.RawIOBase):
    """Its start came with the reply. The host has the rest, and sends it as it is asked for."""

    def __init__(self, calls: Calls, start: bytes, rest: str | None) -> None:
        self._calls = calls
        self._rest = rest
        self._offset = len(start)
        self._in_chunks = False
        self._ahead: Callable[[], Message] | None = None
        self._part = memoryview(start)

    @property
    def is_whole(self) -> bool:
        return not self._rest

    def put_on_wire(self, head: bytes, *, in_chunks: bool) -> None:
        """From here on it reads as a whole reply would from a socket."""
        self._in_chunks = in_chunks
        start = self._part
        self._part = memoryview(head + (_as_chunk(start) if in_chunks and start else start))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._part and self._rest:
            try:
                self._part = memoryview(self._fetch(self._rest))
            except ToolError as error:
                raise as_socket_error(error) from None
            self._offset += len(self._part)
            self._rest = self._rest if self._part else None
            if self._in_chunks:
                self._part = memoryview(_as_chunk(self._part))

        count = min(len(buffer), len(self._part))
        buffer[:count], self._part = self._part[:count], self._part[count:]
        return count

    def _fetch(self, rest: str) -> bytes:
        ahead, self._ahead = self._ahead, None
        asked = {"id": rest, "offset": self._offset}
        early = ahead().get("payload") if ahead else None
        part: bytes = early or self._calls.errand(_READ, asked)["payload"]
        if len(part) >= _FAST_BYTES:
            further = {"id": rest, "offset": self._offset + len(part), "atOnce": True}
            with suppress(ToolError):
                self._ahead = self._calls.errand_ahead(_READ, further)
        return part

    def close(self) -> None:
        if self._rest:
            self._calls.forget(self._rest)
            self._rest = None
        super().close()


def _as_chunk(data: memoryview) -> bytes:
    """An empty one ends the body."""
    return b"".join((b"%x\r\n" % len(data), data, b"\r\n"))
