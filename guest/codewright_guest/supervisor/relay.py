"""The two ends of a stream of frames, for a supervisor that must never block."""

import fcntl
import os
import select
import sys
from collections import deque
from contextlib import suppress

from ..channel import MAX_FRAME_BYTES, PREFIX

READ_BYTES = 64 * 1024
# Each page of this holds one of a socket's buffers, of up to eight pages.
_WIDE_PIPE_BYTES = 256 * 1024
# A runner that does not read must not keep the supervisor from the host's next frame.
_PATIENCE_MS = 2


class Inlet:
    """Gives whole frames only, so that killing a writer never leaves half of one passed on."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._buffer = bytearray()
        os.set_blocking(descriptor, False)

    def read(self) -> list[bytes] | None:
        """The frames that have now arrived, or None at the end of the stream."""
        try:
            chunk = os.read(self.descriptor, READ_BYTES)
        except BlockingIOError:
            return []
        except OSError:
            return None
        if not chunk:
            return None

        buffer = self._buffer
        # Nearly always one whole frame has come, and can be passed on as it is.
        if not buffer and len(chunk) >= PREFIX.size:
            header_size, payload_size = PREFIX.unpack_from(chunk)
            if len(chunk) == PREFIX.size + header_size + payload_size:
                return [chunk]

        buffer += chunk
        frames = []
        while len(buffer) >= PREFIX.size:
            body_size = sum(PREFIX.unpack_from(buffer))
            # The host refuses an oversized frame from its prefix, so that is all it needs.
            size = PREFIX.size + (body_size if body_size <= MAX_FRAME_BYTES else 0)
            if len(buffer) < size:
                break
            frames.append(bytes(buffer[:size]))
            del buffer[:size]
        return frames

    def discard(self) -> None:
        self._buffer.clear()
        with suppress(OSError):
            while os.read(self.descriptor, READ_BYTES):
                pass


class HostInlet(Inlet):
    """Gives the start of a long frame at once, and the rest by `read_rest`, so none is copied.

    The host is trusted to finish each frame, unlike a runner, which may be killed within one.
    """

    unread = 0

    def read(self) -> list[bytes] | None:
        frames, buffer = super().read(), self._buffer
        if frames is not None and len(buffer) >= PREFIX.size:
            header_size, payload_size = PREFIX.unpack_from(buffer)
            has_header = len(buffer) >= PREFIX.size + header_size
            if (
                has_header
                and payload_size >= READ_BYTES
                and not buffer.startswith(TUNNEL, PREFIX.size)
            ):
                self.unread = PREFIX.size + header_size + payload_size - len(buffer)
                frames.append(bytes(buffer))
                buffer.clear()
        return frames

    def move_rest(self, outlet: "Outlet") -> None:
        """Has Linux pass that frame on, with no copy made, for as long as both ends keep up."""
        if sys.platform != "linux" or outlet.backlog:
            return
        # Only now, since a user's pipes have a limit on their sizes together.
        with suppress(OSError):
            fcntl.fcntl(outlet.descriptor, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)
        source, target = select.poll(), select.poll()
        source.register(self.descriptor, select.POLLIN)
        target.register(outlet.descriptor, select.POLLOUT)
        with suppress(OSError):
            while self.unread and source.poll(_PATIENCE_MS) and target.poll(_PATIENCE_MS):
                if not (moved := os.splice(self.descriptor, outlet.descriptor, self.unread)):
                    return
                self.unread -= moved

    def read_rest(self) -> bytes | None:
        """More of that frame, or None at the end of the stream."""
        try:
            chunk = os.read(self.descriptor, min(self.unread, READ_BYTES))
        except BlockingIOError:
            return b""
        except OSError:
            return None
        self.unread -= len(chunk)
        return chunk or None


class Outlet:
    """Keeps what its reader is not yet ready for."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.backlog: deque[bytes | memoryview] = deque()
        os.set_blocking(descriptor, False)

    def write(self, frame: bytes) -> None:
        self.backlog.append(frame)
        self.flush()

    def flush(self) -> None:
        backlog = self.backlog
        try:
            while backlog:
                written = os.write(self.descriptor, backlog[0])
                if written < len(backlog[0]):
                    backlog[0] = memoryview(backlog[0])[written:]
                    return
                backlog.popleft()
        except BlockingIOError:
            pass
        except OSError:
            # The reader is gone, which the supervisor learns in its own way.
            backlog.clear()


def tag_of(kind: str) -> bytes:
    """How the header of a frame of this type begins."""
    return b'{"type":"%s"' % kind.encode()


TUNNEL = tag_of("tunnel")


def take_standard_streams() -> tuple[int, int]:
    """Moves stdin and stdout to descriptors where nothing reads or prints by accident."""
    host = (os.dup(0), os.dup(1))
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    return host
