"""Frames to and from the host. The format is described in src/kernel/frames.ts."""

import struct
from _thread import allocate_lock
from json import JSONDecoder, JSONEncoder
from os import read, write
from typing import Any

Message = dict[str, Any]

MAX_FRAME_BYTES = 32 * 1024 * 1024
PREFIX = struct.Struct(">II")

# Bound now, so that a cell which patches `json` does not break the protocol.
_to_json = JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_from_json = JSONDecoder().decode


class FrameTooLargeError(ValueError):
    """A message is more than a frame may hold."""

    def __str__(self) -> str:
        return f"the value is over {MAX_FRAME_BYTES >> 20} MB; write it to a file instead"


class HostGoneError(BaseException):
    """The host closed the channel."""


def encode_frame(message: Message, payload: bytes | memoryview = b"") -> bytes:
    header = _to_json(message).encode("ascii")
    if len(header) + len(payload) > MAX_FRAME_BYTES:
        raise FrameTooLargeError
    return PREFIX.pack(len(header), len(payload)) + header + payload


class Channel:
    """Frames over two descriptors. It never reads ahead, so `poll` tells the truth."""

    def __init__(self, inbound: int, outbound: int) -> None:
        self.inbound, self.outbound = inbound, outbound
        self._sending = allocate_lock()

    def send(self, message: Message, payload: bytes | memoryview = b"") -> None:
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
        return _from_json(header.decode()), payload

    def _read(self, size: int) -> bytes:
        parts = []
        while size:
            part = read(self.inbound, size)
            if not part:
                raise HostGoneError
            parts.append(part)
            size -= len(part)
        return b"".join(parts)
