"""Tool calls in flight, and the answer that ends them."""

from collections.abc import Callable
from itertools import count
from os import getpid
from typing import Any, NoReturn

from .channel import Channel, FrameTooLargeError, Message, to_json
from .plain_forms import Shape
from .readings import Readings
from .values import decode, encode

_MAX_OVERHEARD = 100


class ToolError(Exception):
    """A tool was given bad arguments, failed, or was not allowed to run."""

    __module__ = "builtins"


class FinalAnswer(SystemExit):
    """Ends the cell. As a SystemExit it passes `except Exception` and stops an event loop."""


class Overheard:
    """The tool calls that are made within a `with`: each one's name, arguments and reply."""

    def __init__(self, calls: "Calls") -> None:
        self.calls: list[tuple[str, Message, Message]] = []
        self.is_partial = False
        self._listeners = calls.listeners

    def __enter__(self) -> "Overheard":
        self._listeners.append(self)
        return self

    def __exit__(self, *_failure: object) -> None:
        self._listeners.remove(self)


class Calls:
    """The host stops the cell's clock while it is told that the cell only waits for a tool."""

    def __init__(
        self, channel: Channel, readings: Readings, save_file: Callable[[str, bytes], str]
    ) -> None:
        self.channel = channel
        # What each tool's arguments have room for, by its name.
        self.shapes: dict[str, Shape] = {}
        self.listeners: list[Overheard] = []
        self._answer_shape: Shape = None
        self._save_file = save_file
        self._readings = readings
        self.answered = False
        self.is_in_cell = False
        self._pid = 0
        self._ids = count(1)
        self._pending: dict[int, Callable[[Message], None]] = {}
        self._waiters: set[object] = set()
        self._blocking: set[int] = set()
        self._ahead: set[int] = set()
        self._forgotten: list[str] = []
        channel.on_tool_result = self._deliver

    @property
    def is_in_forked_child(self) -> bool:
        """Such a process shares the channel, and would garble it."""
        return getpid() != self._pid

    def begin_cell(self, answer_shape: Shape) -> None:
        self._answer_shape = answer_shape
        self._pid = getpid()
        self.answered = False
        self.is_in_cell = True

    def end_cell(self) -> None:
        self._tell_forgotten()
        self.is_in_cell = False
        for call_id in list(self._pending):
            self._deliver({"id": call_id, "error": "the cell ended before this call did"})
        self.channel.wake()

    def tell(self, message: Message) -> None:
        """Sends news that needs no reply, if this process may."""
        if self.is_in_cell and not self.is_in_forked_child:
            self.channel.send(message)

    def tell_in_order(self, message: Message) -> bool:
        """Waits for the host to hear it, so that no later output overtakes it. False if unsent."""
        if not self.is_in_cell or self.is_in_forked_child:
            return False
        replies: list[Message] = []
        message_id = next(self._ids)
        self._pending[message_id] = replies.append
        self.channel.send({**message, "id": message_id})
        self.channel.wait_until(replies.__len__)
        return True

    def errand(self, name: str, given: object) -> Message:
        """Like `call`, for work of the host's that is not recorded. Gives the whole reply."""
        replies = self._send_errand(name, given, self._blocking)
        self._wait_for(replies)
        if "error" in replies[0]:
            raise ToolError(replies[0]["error"])
        return replies[0]

    def errand_ahead(self, name: str, given: object) -> Callable[[], Message]:
        """For one that the host answers at once. The code goes on, and takes the reply later."""
        replies = self._send_errand(name, given, self._ahead)

        def take() -> Message:
            if not replies:
                self._check_may_ask()
                self.channel.wait_until(replies.__len__)
            return replies[0]

        return take

    def finish_errands(self) -> None:
        """Waits for the replies that were asked for ahead, which a later cell may want."""
        self.channel.wait_until(lambda: not self._ahead)

    def _send_errand(self, name: str, given: object, among: set[int]) -> list[Message]:
        self._check_may_ask()
        replies: list[Message] = []
        errand_id = next(self._ids)
        self._pending[errand_id] = replies.append
        among.add(errand_id)
        errand = {"type": "errand", "id": errand_id, "name": name, "input": given}
        self.channel.send({**errand, "waiting": among is self._blocking})
        return replies

    def _check_may_ask(self) -> None:
        if not self.is_in_cell or self.is_in_forked_child:
            raise ToolError("the host can be reached only by a cell, and not by a child process")

    def forget(self, body: str) -> None:
        """The host may close this reply. It is told later, as a finalizer can run within a send."""
        self._forgotten.append(body)

    def outcome_of(self, result: Message) -> Any:
        if "error" in result:
            raise ToolError(result["error"])
        return decode(result["value"], self._save_file)

    def answer(self, value: object) -> NoReturn:
        # Sent at once, so that it stands whatever the cell goes on to do.
        if self.is_in_cell and not self.answered and not self.is_in_forked_child:
            encoded = encode(value, self._answer_shape)
            # The host drops all work for a cell that has answered.
            self.finish_errands()
            self.channel.send(f'{{"type":"answer","value":{encoded}}}')
            self.answered = True
        raise FinalAnswer

    def call(self, name: str, arguments: dict[str, object]) -> Any:
        results: list[Message] = []
        self.start(name, arguments, results.append, waiting=True)
        self._wait_for(results)
        return self.outcome_of(results[0])

    def _wait_for(self, results: list[Message]) -> None:
        waiter = self.begin_waiting(announce=False)
        try:
            self.channel.wait_until(results.__len__)
        finally:
            self.end_waiting(waiter)

    def _tell_forgotten(self) -> None:
        while self._forgotten:
            self.tell(
                {"type": "errand", "id": 0, "name": "close-body", "input": self._forgotten.pop()}
            )

    def start(
        self, name: str, arguments: Message, deliver: Callable[[Message], None], *, waiting: bool
    ) -> None:
        if self.answered:
            raise FinalAnswer
        if not self.is_in_cell:
            raise ToolError(f"{name}: tools can be called only while a cell runs")
        if self.is_in_forked_child:
            raise ToolError(f"{name}: a child process cannot call tools; use threads or .aio")
        try:
            encoded = encode(arguments, self.shapes.get(name))
        except (TypeError, ValueError) as error:
            raise ToolError(f"{name}: {error}") from None

        self._tell_forgotten()
        call_id = next(self._ids)
        self._pending[call_id] = (
            self._overheard(name, arguments, deliver) if self.listeners else deliver
        )
        if waiting:
            self._blocking.add(call_id)
        # Written by hand, as `encoded` is JSON already. `to_json` is quick only for text.
        readings = self._readings.take_unsent()
        members = (
            f'"id":{call_id},"name":{to_json(name)}'
            + (',"waiting":true' if waiting or self._waiters else ',"waiting":false')
            + (f',"readings":{to_json(readings)}' if readings else "")
        )
        try:
            self.channel.send(f'{{"type":"tool-call",{members},"input":{encoded}}}')
        except FrameTooLargeError as error:
            del self._pending[call_id]
            self._blocking.discard(call_id)
            raise ToolError(f"{name}: {error}") from None

    def _overheard(
        self, name: str, arguments: Message, deliver: Callable[[Message], None]
    ) -> Callable[[Message], None]:
        reply: Message = {}
        for listener in self.listeners:
            listener.is_partial = len(listener.calls) == _MAX_OVERHEARD
            if not listener.is_partial:
                listener.calls.append((name, arguments, reply))

        def note_and_deliver(result: Message) -> None:
            reply.update(result)
            deliver(result)

        return note_and_deliver

    def begin_waiting(self, *, announce: bool, has_timers: bool = False) -> object:
        waiter = object()
        self._waiters.add(waiter)
        if announce and self._pending:
            self.channel.send({"type": "waiting", "waiting": True, "hasTimers": has_timers})
        return waiter

    def end_waiting(self, waiter: object) -> None:
        self._waiters.discard(waiter)
        if self._pending:
            self.channel.send({"type": "waiting", "waiting": bool(self._waiters)})

    def _deliver(self, result: Message) -> None:
        deliver = self._pending.pop(result["id"], None)
        if deliver:
            deliver(result)
        self._ahead.discard(result["id"])
        if result["id"] in self._blocking:
            self._blocking.remove(result["id"])
        elif self._blocking:
            # That woke nothing, and the host must hear so in order to pause the cell.
            self.tell({"type": "waiting", "waiting": True})
