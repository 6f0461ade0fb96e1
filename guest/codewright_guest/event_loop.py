"""Awaitable tool calls and top-level `await`. Imported only by cells that use them."""

import asyncio
import selectors
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any
from weakref import WeakSet

from .calls import Calls
from .channel import Message

_watching: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
_top_level_loop: asyncio.AbstractEventLoop | None = None


class _Executor(ThreadPoolExecutor):
    """Behind `asyncio.to_thread`. Its idle threads would keep the next cell from being undone."""

    def __init__(self) -> None:
        super().__init__()
        self.jobs: WeakSet[Future[Any]] = WeakSet()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        job = super().submit(fn, *args, **kwargs)
        self.jobs.add(job)
        return job


def own_descriptors() -> list[int]:
    """The lasting loop's wake-up sockets, whose contents mean nothing."""
    ends = [getattr(_top_level_loop, name, None) for name in ("_ssock", "_csock")]
    return [end.fileno() for end in ends if end]


async def call_tool(calls: Calls, name: str, arguments: dict[str, object]) -> Any:
    loop = asyncio.get_running_loop()
    _watch(loop, calls)
    result: asyncio.Future[Message] = loop.create_future()

    def settle(message: Message) -> None:
        if not result.done():
            result.set_result(message)

    def deliver(message: Message) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(settle, message)

    calls.start(name, arguments, deliver, waiting=False)
    return calls.outcome_of(await result)


def _watch(loop: asyncio.AbstractEventLoop, calls: Calls) -> None:
    """Makes `loop` wake for tool results, and tell the host when it has nothing else to do."""
    if loop in _watching:
        return
    _watching.add(loop)
    loop.add_reader(calls.channel.inbound, calls.channel.poll)

    selector = vars(loop)["_selector"]
    select = selector.select

    def select_as_waiter(timeout: float | None = None) -> Any:
        if timeout == 0:
            return select(timeout)
        waiter = calls.begin_waiting(announce=True, has_timers=timeout is not None)
        try:
            return select(timeout)
        finally:
            calls.end_waiting(waiter)

    selector.select = select_as_waiter


def run_top_level(cell: Coroutine[Any, Any, object]) -> object:
    """Runs a cell on one loop that lasts, so that a task can be awaited in a later cell."""
    global _top_level_loop
    if _top_level_loop is None or _top_level_loop.is_closed():
        # An epoll descriptor would be shared with a spare, and changed by the cell it undoes.
        _top_level_loop = asyncio.SelectorEventLoop(selectors.PollSelector())
    loop = _top_level_loop
    executor = _Executor()
    loop.set_default_executor(executor)

    task = loop.create_task(cell)
    try:
        with _nested_run_allowed(loop):
            return loop.run_until_complete(task)
    finally:
        # Another task ended the cell. The rest of it must not run during a later one.
        if task.cancel():
            with suppress(BaseException):
                loop.run_until_complete(task)
        executor.shutdown(wait=all(job.done() for job in executor.jobs))


@contextmanager
def _nested_run_allowed(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Lets a cell use both `await` and `asyncio.run`, by setting the outer loop aside."""
    plain_run = asyncio.run

    @wraps(plain_run)
    def run(main: Coroutine[Any, Any, Any], **options: Any) -> Any:
        task = asyncio.current_task(loop) if asyncio._get_running_loop() is loop else None
        if task is None:
            return plain_run(main, **options)
        asyncio._leave_task(loop, task)
        asyncio._set_running_loop(None)
        try:
            return plain_run(main, **options)
        finally:
            asyncio._set_running_loop(loop)
            asyncio._enter_task(loop, task)

    vars(asyncio)["run"] = run
    try:
        yield
    finally:
        vars(asyncio)["run"] = plain_run
