"""Sorts what the host sends: tool results go to their callers, requests to the runner."""

from collections import deque
from collections.abc import Callable
from select import select
from threading import Condition, Lock

from .channel import Channel, Message


class Inbox:
    """Whichever thread is waiting reads for all of them, so the runner needs no thread."""

    def __init__(self, channel: Channel) -> None:
        self.on_tool_result: Callable[[Message], None] = lambda _message: None
        self.on_pause: Callable[[Message], None] = lambda _message: None
        self._channel = channel
        self._requests: deque[tuple[Message, bytes]] = deque()
        self._lock = Lock()
        self._changed = Condition(self._lock)
        self._followers = 0
        self._reading = False

    def next_request(self) -> tuple[Message, bytes]:
        self.wait_until(self._requests.__len__)
        return self._requests.popleft()

    def wait_until(self, is_done: Callable[[], object]) -> None:
        with self._lock:
            while not is_done():
                if self._reading:
                    self._follow()
                else:
                    self._take_one()

    def is_quiet(self, seconds: float) -> bool:
        """Whether no message comes in that time."""
        return not self._requests and not select([self._channel.inbound], [], [], seconds)[0]

    def poll(self) -> None:
        """Takes a message if one is there, without blocking."""
        with self._lock:
            if not self._reading and select([self._channel.inbound], [], [], 0)[0]:
                self._take_one()

    def wake(self) -> None:
        """Makes waiting threads look at their conditions again."""
        with self._lock:
            self._changed.notify_all()

    def _follow(self) -> None:
        self._followers += 1
        try:
            self._changed.wait()
        finally:
            self._followers -= 1

    def _take_one(self) -> None:
        self._reading = True
        self._lock.release()
        try:
            message, payload = self._channel.receive()
            if message["type"] == "pause":
                self.on_pause(message)
                return
        finally:
            self._lock.acquire()
            self._reading = False
            if self._followers:
                self._changed.notify_all()

        if message["type"] == "tool-result":
            self.on_tool_result(message)
        else:
            self._requests.append((message, payload))
