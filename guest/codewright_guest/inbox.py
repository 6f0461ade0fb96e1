"""Sorts what the host sends: tool results go to their callers, requests to the runner."""

from collections import deque
from collections.abc import Callable
from select import select
from threading import Condition

from .channel import Channel, Message


class Inbox:
    """Whichever thread is waiting reads for all of them, so the runner needs no thread."""

    def __init__(self, channel: Channel) -> None:
        self.on_tool_result: Callable[[Message], None] = lambda _message: None
        self._channel = channel
        self._requests: deque[tuple[Message, bytes]] = deque()
        self._changed = Condition()
        self._reading = False

    def next_request(self) -> tuple[Message, bytes]:
        self.wait_until(lambda: bool(self._requests))
        return self._requests.popleft()

    def wait_until(self, is_done: Callable[[], bool]) -> None:
        with self._changed:
            while not is_done():
                if self._reading:
                    self._changed.wait()
                else:
                    self._take_one()

    def is_quiet(self, seconds: float) -> bool:
        """Whether no message comes in that time."""
        return not self._requests and not select([self._channel.descriptor], [], [], seconds)[0]

    def poll(self) -> None:
        """Takes a message if one is there, without blocking."""
        with self._changed:
            if not self._reading and select([self._channel.descriptor], [], [], 0)[0]:
                self._take_one()

    def wake(self) -> None:
        """Makes waiting threads look at their conditions again."""
        with self._changed:
            self._changed.notify_all()

    def _take_one(self) -> None:
        self._reading = True
        self._changed.release()
        try:
            message, payload = self._channel.receive()
        finally:
            self._changed.acquire()
            self._reading = False
            self._changed.notify_all()

        if message["type"] == "tool-result":
            self.on_tool_result(message)
        else:
            self._requests.append((message, payload))
