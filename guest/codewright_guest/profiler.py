"""Where a cell's time goes, by line, and the most memory that its kernel holds meanwhile.

Tracing each line is exact, but slows a tight loop several times over. Sampling costs next to
nothing, but sees a line only where Python may switch threads. So lines are traced while that is
within a budget, and sampled while it is not.
"""

import _thread
import signal
import sys
from collections import defaultdict
from contextlib import suppress
from os import getpid
from time import perf_counter, sleep
from types import FrameType
from typing import Any

from .channel import Message
from .memory import PeakMemory

_SAMPLE_SECONDS = 0.002
# About what one traced event costs, and the share of the time that those may take.
_EVENT_SECONDS, _BUDGET = 1e-6, 0.08
# Each spell of tracing may take this many. Starting one makes Python forget what it has optimised.
_SPELL_EVENTS = 2000
_MAX_LINES = 1000
# Only Python's own flag for this signal is ever raised, so it interrupts no system call.
_RESUME = getattr(signal, "SIGPROF", signal.SIGTERM)


class Profiler:
    """A line is charged for what it calls, unless that is in the same file."""

    def __init__(self, filename: str) -> None:
        self._filename = filename
        self._seconds: defaultdict[int, float] = defaultdict(float)
        self._line, self._pid = 0, getpid()
        self._events_left: float = _SPELL_EVENTS
        self._is_tracing = self._is_over = False
        self._sampling = _thread.allocate_lock()

    def __enter__(self) -> "Profiler":
        self._memory = PeakMemory()
        self._charged_at = self._earned_at = perf_counter()
        self._switch_seconds = sys.getswitchinterval()
        self._handler = signal.signal(_RESUME, lambda _number, frame: self._begin_tracing(frame))
        self._sampling.acquire()
        try:
            _thread.start_new_thread(self._sample, (_thread.get_ident(),))
            sys.setswitchinterval(_SAMPLE_SECONDS)
        except RuntimeError:
            # With no threads, as on WebAssembly, every line is traced.
            self._sampling.release()
            self._events_left = float("inf")
        self._begin_tracing(None)
        return self

    def __exit__(self, *_failure: object) -> None:
        self._is_over = True
        sys.settrace(None)
        self._charge(self._line)
        # A child that the cell has forked has no such thread to wait for.
        if getpid() != self._pid:
            return
        with self._sampling:
            sys.setswitchinterval(self._switch_seconds)
        signal.signal(_RESUME, self._handler or signal.SIG_DFL)

    def report(self) -> Message:
        """The dearest line is first."""
        dearest = sorted(self._seconds.items(), key=lambda each: -each[1])
        lines = [{"line": line, "timeMs": round(took * 1000, 3)} for line, took in dearest if line]
        return {"lines": lines[:_MAX_LINES], "peakMemoryMb": round(self._memory.bytes / 2**20, 1)}

    def _charge(self, line: int) -> None:
        now = perf_counter()
        self._seconds[line] += now - self._charged_at
        self._charged_at = now

    def _line_in(self, frame: FrameType | None) -> int:
        """With none of the file's frames on the stack, it awaits something on its last line."""
        while frame and frame.f_code.co_filename != self._filename:
            frame = frame.f_back
        return (frame and frame.f_lineno) or self._line

    def _begin_tracing(self, frame: FrameType | None) -> None:
        if self._is_over or self._is_tracing:
            return
        self._line = self._line_in(frame)
        self._is_tracing = True
        while frame:
            if frame.f_code.co_filename == self._filename:
                frame.f_trace = self._trace
            frame = frame.f_back
        sys.settrace(self._trace)

    def _trace(self, frame: FrameType, event: str, _value: object) -> Any:
        self._events_left -= 1
        if self._events_left < 0:
            sys.settrace(None)
            self._is_tracing = False
            return None
        if frame.f_code.co_filename != self._filename:
            return None
        self._charge(self._line)
        self._line = self._line_in(frame.f_back if event == "return" else frame)
        return self._trace

    def _sample(self, thread: int) -> None:
        try:
            # Or the signal that asks a stopped cell for its line may get this thread's.
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            while not self._is_over:
                sleep(_SAMPLE_SECONDS)
                self._memory.look()
                now = perf_counter()
                earned = (now - self._earned_at) * _BUDGET / _EVENT_SECONDS
                self._events_left = min(_SPELL_EVENTS, self._events_left + earned)
                self._earned_at = now
                if self._is_tracing or self._is_over:
                    continue
                frame = sys._current_frames().get(thread)
                # Python lets threads switch as a function begins, which is its caller's doing.
                if frame and frame.f_lineno == frame.f_code.co_firstlineno and frame.f_back:
                    frame = frame if frame.f_code.co_name == "<module>" else frame.f_back
                self._line = self._line_in(frame)
                self._charge(self._line)
                if self._events_left == _SPELL_EVENTS:
                    with suppress(ValueError):
                        _thread.interrupt_main(_RESUME)
        finally:
            self._sampling.release()
