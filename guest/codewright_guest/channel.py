"""Frames to and from the host. The format is described in src/kernel/frames.ts."""

import struct
from collections import deque
from collections.abc import Callable
from io import BufferedReader, FileIO
from json import JSONDecoder, JSONEncoder
from os import read, write
from select import select
from threading import Condition, Lock
from typing import Any

Message = dict[str, Any]

MAX_FRAME_BYTES = 32 * 1024 * 1024
_PIPE_BYTES = 64 * 1024
PREFIX = struct.Struct(">II")

# Bound now, so that a cell which patches `json` does not break the protocol.
to_json = JSONEncoder(separators=(",", ":"), allow_nan=False).encode
from_json = JSONDecoder().decode


class FrameTooLargeError(ValueError):
    """A message is more than a frame may hold."""

    def __str__(self) -> str:
        return f"the value is over {MAX_FRAME_BYTES >> 20} MB; write it to a file instead"


class HostGoneError(BaseException):
    """The host closed the channel."""


def encode_frame(message: Message | str, payload: bytes | memoryview = b"") -> bytes:
    """A message may be JSON already."""
    header = (message if isinstance(message, str) else to_json(message)).encode("ascii")
    if len(header) + len(payload) > MAX_FRAME_BYTES:
        raise FrameTooLargeError
    return PREFIX.pack(len(header), len(payload)) + header + payload


class Channel:
    """Frames over two descriptors. Tool results go to their callers, and requests to the runner.

    Whichever thread is waiting reads for all of them, so the runner needs no thread. Nothing is
    read ahead, so `select` tells the truth.
    """

    def __init__(self, inbound: int, outbound: int) -> None:
        self.inbound, self.outbound = inbound, outbound
        self.on_tool_result: Callable[[Message], None] = lambda _message: None
        self.on_pause: Callable[[Message], None] = lambda _message: None
        self._requests: deque[tuple[Message, bytes]] = deque()
        self._sending = Lock()
        self._lock = Lock()
        self._changed = Condition(self._lock)
        self._reading = False

    @property
    def is_in_use(self) -> bool:
        """A finalizer or a signal's handler that used it now could wait for its own thread."""
        return self._reading or self._sending.locked() or self._lock.locked()

    def send(self, message: Message | str, payload: bytes | memoryview = b"") -> None:
        frame = encode_frame(message, payload)
        with self._sending:
            written = write(self.outbound, frame)
            while written < len(frame):
                written += write(self.outbound, memoryview(frame)[written:])

    def receive(self) -> tuple[Message, bytes]:
        header_size, payload_size = PREFIX.unpack(self._read(PREFIX.size))
        if header_size + payload_size > MAX_FRAME_BYTES:
            raise FrameTooLargeError
        header = self._read(header_size)
        payload = self._read(payload_size) if payload_size else b""
        return from_json(header.decode()), payload

    def next_request(self) -> tuple[Message, bytes]:
        self.wait_until(self._requests.__len__)
        return self._requests.popleft()

    def wait_until(self, is_done: Callable[[], object]) -> None:
        with self._lock:
            while not is_done():
                if self._reading:
                    self._changed.wait()
                else:
                    self._take_one()

    def is_quiet(self, seconds: float) -> bool:
        """Whether no message comes in that time."""
        return not self._requests and not select([self.inbound], [], [], seconds)[0]

    def poll(self) -> None:
        """Takes a message if one is there, without blocking."""
        with self._lock:
            if not self._reading and select([self.inbound], [], [], 0)[0]:
                self._take_one()

    def wake(self) -> None:
        """Makes waiting threads look at their conditions again."""
        with self._lock:
            self._changed.notify_all()

    def _take_one(self) -> None:
        self._reading = True
        self._lock.release()
        try:
            message, payload = self.receive()
            if message["type"] == "pause":
                self.on_pause(message)
                return
        finally:
            self._lock.acquire()
            self._reading = False
            self._changed.notify_all()

        if message["type"] == "tool-result":
            message["payload"] = payload
            self.on_tool_result(message)
        else:
            self._requests.append((message, payload))

    def _read(self, size: int) -> bytes:
        data = read(self.inbound, size) if size <= _PIPE_BYTES else b""
        if len(data) < size:
            # This fills one object in place. With a buffer of one byte, it reads nothing ahead.
            data += BufferedReader(FileIO(self.inbound, closefd=False), 1).read(size - len(data))
        if len(data) < size:
            raise HostGoneError
        return data
