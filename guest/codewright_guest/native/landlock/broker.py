"""Answers the system calls that a runner's filter passes to the supervisor."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress

from ..call_numbers import NUMBERS
from .file_calls import FileCalls
from .listener import Call, hand_over_quickly
from .process_calls import ProcessCalls

Handler = Callable[..., None]


class Broker:
    """For one runner, and all that it starts. A handler takes the call, and then its arguments."""

    def __init__(self, listener: int, files: FileCalls, processes: ProcessCalls) -> None:
        self.descriptor = listener
        hand_over_quickly(listener)
        handlers: dict[str, Handler] = files.handlers() | processes.handlers()
        self._handlers = {NUMBERS[name]: handler for name, handler in handlers.items()}
        # The supervisor must never block, so a call that would is tried again later.
        self._put_off: list[Call] = []

    def answer(self, is_ready: bool) -> None:
        calls, self._put_off = self._put_off, []
        if is_ready:
            # The caller may have been killed or interrupted since.
            with suppress(OSError):
                calls.append(Call(self.descriptor))
        for call in calls:
            try:
                self._handlers[call.number](call, *call.arguments)
            except InterruptedError:
                self._put_off.append(call)
            except OSError as error:
                call.fail(error.errno or errno.EPERM)
            except Exception:  # Nothing that a guest passes may end its supervisor.
                call.fail(errno.EINVAL)

    def close(self) -> None:
        os.close(self.descriptor)
