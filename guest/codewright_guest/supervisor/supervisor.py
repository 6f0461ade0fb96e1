"""Passes frames between the host and a runner, and outlives the runner to undo its last cell."""

import json
import os
import select
import signal
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from ..channel import PREFIX, Message, encode_frame
from .processes import reap, send_signal
from .relay import READ_BYTES, TUNNEL, HostInlet, Outlet, tag_of
from .runner_process import UNDOABLE, RunnerProcess
from .watchdog import Excess, MemoryKills, Watchdog

if TYPE_CHECKING:
    from .tunnels import Tunnels

_UNDO, _RESET, _SPARE, _FREEZE, _THAW = map(tag_of, ("undo", "reset", "spare", "freeze", "thaw"))
_LISTEN, _RUN, _RESULT = map(tag_of, ("listen", "run", "result"))
_LOAD, _WRITING = tag_of("load"), (_RUN, tag_of("write-file"))
_UNDOABLE = tuple(map(tag_of, UNDOABLE))
_IDLE = (tag_of("lull"), tag_of("rest"))
_LOST = {"type": "undone", "state": "lost"}
# With no watchdog there may be no subreaper either, and then no signal when a woken spare dies.
_LIVENESS_MS = 500
# A guest can grow a pipe to 1 MiB.
_MAX_PIPE_READS = 16


class Supervisor:
    def __init__(
        self,
        host: tuple[int, int],
        runner: RunnerProcess,
        watchdog: Watchdog | None = None,
        memory_kills: MemoryKills | None = None,
    ) -> None:
        self._setting = runner.setting
        self._watchdog = watchdog
        self._memory_kills = memory_kills
        self._child_ended = _notice_children()
        self._runner = self._addressee = runner
        self._from_host, self._to_host = HostInlet(host[0]), Outlet(host[1])

        self._spare: int | None = None
        # The one before it takes a moment to die, and until then holds the memory of an old state.
        self._last_spares: deque[int | None] = deque(maxlen=2)
        # A runner names its spare before a cell's first line, and an undo has to wait for that.
        self._awaits_spare = False
        self._wants_undo = False
        self._is_waking = False
        self._is_frozen = False
        self._is_in_cell = self._was_over_disk = False
        self._tunnels: Tunnels | None = None

    def serve(self) -> None:
        """Returns when the host is gone."""
        poller, polled_for = select.poll(), None
        # It may have been killed while it waited, when nothing listened for that.
        self._check_runner()
        while True:
            runner, to_host = self._runner, self._to_host
            watchdog = None if self._is_frozen else self._watchdog
            tunnels = self._tunnels.events() if self._tunnels and not to_host.backlog else {}
            lags = (bool(to_host.backlog), bool(runner.outlet.backlog))
            if (situation := (runner, runner.pid, lags, tunnels)) != polled_for:
                poller, polled_for = self._poller(tunnels), situation
            wait_ms = max(0.0, watchdog.due_at - monotonic()) * 1000 if watchdog else _LIVENESS_MS
            ready = dict(poller.poll(None if self._is_frozen else wait_ms))

            if runner.broker:
                runner.broker.answer(bool(ready.get(runner.broker.descriptor, 0) & select.POLLIN))
            # Output first: what a cell printed before it sent a frame must arrive before it.
            for descriptor in runner.outputs:
                if descriptor in ready:
                    self._pass_output(descriptor)
            if runner.inlet.descriptor in ready:
                self._hear_runner()
            if self._from_host.descriptor in ready and not self._hear_host():
                return
            if self._tunnels:
                self._tunnels.serve(ready)
            if to_host.backlog or runner.outlet.backlog:
                to_host.flush()
                runner.outlet.flush()

            if self._child_ended in ready or not ready:
                self._check_runner()
            if watchdog and not self._is_frozen and monotonic() >= watchdog.due_at:
                self._enforce_limits(watchdog)
            if self._wants_undo and not self._awaits_spare:
                self._undo()

    def _poller(self, tunnels: dict[int, int]) -> select.poll:
        """While the host lags nothing more is taken from the guest, which then has to wait."""
        runner = self._runner
        events = dict.fromkeys([self._from_host.descriptor, self._child_ended], select.POLLIN)
        if not self._to_host.backlog and runner.pid:
            events.update(dict.fromkeys([runner.inlet.descriptor, *runner.outputs], select.POLLIN))
        if runner.broker and runner.pid:
            events[runner.broker.descriptor] = select.POLLIN
        for outlet in (self._to_host, runner.outlet):
            if outlet.backlog:
                events[outlet.descriptor] = events.get(outlet.descriptor, 0) | select.POLLOUT

        poller = select.poll()
        for descriptor, mask in (events | tunnels).items():
            poller.register(descriptor, mask)
        return poller

    def _hear_host(self) -> bool:
        if self._from_host.unread:
            return self._pass_rest()
        frames = self._from_host.read()
        self._addressee = self._runner
        for frame in frames or ():
            if frame.startswith((_LISTEN, TUNNEL), PREFIX.size):
                self._hear_of_tunnels(frame)
                continue
            if self._is_frozen and frame.startswith(_IDLE, PREFIX.size):
                continue
            self._set_frozen(frame.startswith(_FREEZE, PREFIX.size))
            if frame.startswith(_UNDO, PREFIX.size):
                self._wants_undo = True
            elif frame.startswith(_RESET, PREFIX.size):
                self._reset()
            elif not frame.startswith((_FREEZE, _THAW), PREFIX.size):
                if frame.startswith(_UNDOABLE, PREFIX.size):
                    self._spare, self._awaits_spare = None, bool(self._runner.pid)
                if frame.startswith(_RUN, PREFIX.size):
                    self._is_in_cell, self._was_over_disk = True, False
                if self._watchdog and frame.startswith((_LOAD, *_WRITING), PREFIX.size):
                    self._watchdog.set_loading(frame.startswith(_LOAD, PREFIX.size))
                self._runner.outlet.write(frame)
        if self._watchdog:
            self._watchdog.expect_work()
        return frames is not None

    def _pass_rest(self) -> bool:
        """Of a long frame. A runner that has come since its start has no use for it."""
        outlet = self._runner.outlet
        if self._addressee is self._runner:
            self._from_host.move_rest(outlet)
        while self._from_host.unread and (chunk := self._from_host.read_rest()) != b"":
            if chunk is None:
                return False
            if self._addressee is self._runner:
                outlet.write(chunk)
            if outlet.backlog:
                break
        return True

    def _hear_of_tunnels(self, frame: bytes) -> None:
        if not frame.startswith(_LISTEN, PREFIX.size):
            assert self._tunnels
            self._tunnels.hear_host(frame)
        elif not self._tunnels:
            from .tunnels import Tunnels

            self._tunnels = Tunnels(json.loads(frame[PREFIX.size :])["port"], self._to_host.write)

    def _set_frozen(self, is_frozen: bool) -> None:
        if is_frozen != self._is_frozen:
            self._setting.processes.signal_all(signal.SIGSTOP if is_frozen else signal.SIGCONT)
        self._is_frozen = is_frozen

    def _hear_runner(self) -> None:
        frames = self._runner.inlet.read()
        if frames is None:
            self._report_crash("it closed its channel")
        else:
            self._pass_frames(frames)

    def _pass_frames(self, frames: list[bytes]) -> None:
        if len(frames) > 1:
            # The later ones may have been sent, after more output, since the pipes were polled.
            self._pass_all_output()
        for frame in frames:
            self._is_waking = False
            self._is_in_cell &= not frame.startswith(_RESULT, PREFIX.size)
            if self._awaits_spare and frame.startswith(_SPARE, PREFIX.size):
                self._spare, self._awaits_spare = json.loads(frame[PREFIX.size :])["pid"], False
                self._last_spares.append(self._spare)
            else:
                self._to_host.write(frame)

    def _pass_output(self, descriptor: int) -> None:
        message = {"type": "output", "stream": self._runner.outputs[descriptor]}
        with suppress(BlockingIOError):
            for _ in range(_MAX_PIPE_READS):
                chunk = os.read(descriptor, READ_BYTES)
                self._to_host.write(encode_frame(message, chunk))
                if len(chunk) < READ_BYTES:
                    return

    def _pass_all_output(self) -> None:
        for descriptor in self._runner.outputs:
            self._pass_output(descriptor)

    def _check_runner(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._child_ended, READ_BYTES)
        pid = self._runner.pid
        code = reap().get(pid or 0)
        if code is not None:
            if code == -signal.SIGKILL and self._memory_kills and self._memory_kills.has_grown():
                self._send({"type": "out-of-memory"})
            ending = f"exited with code {code}" if code >= 0 else f"got {_signal_name(-code)}"
            self._report_crash(f"it {ending}")
        elif pid and not send_signal(pid, 0):
            self._report_crash("it exited")

    def _enforce_limits(self, watchdog: Watchdog) -> None:
        excess = watchdog.look(self._runner.pid, {*self._last_spares} - {self._runner.pid})
        if excess is Excess.DISK and self._runner.pid and not self._was_over_disk:
            self._was_over_disk = True
            self._pass_all_output()
            self._pass_frames(self._runner.inlet.read() or [])
            # The cell that did it has ended, and so can get no error. Its writes fail from now on,
            # and only if the files still grow is that worth the variables.
            if not self._is_in_cell:
                return
        if excess and self._runner.pid:
            if excess is Excess.MEMORY:
                self._send({"type": "out-of-memory"})
                self._tell_stack()
            self._report_crash(excess.value)

    def _report_crash(self, reason: str) -> None:
        # What it sent last still counts: the name of its spare, or an answer.
        self._pass_all_output()
        self._pass_frames(self._runner.inlet.read() or [])
        self._setting.processes.kill_all(but=self._spare)
        self._runner.pid, self._awaits_spare = None, False

        if self._is_waking:
            self._replace_runner(_LOST)
        else:
            self._send({"type": "crashed", "reason": reason})

    def _tell_stack(self) -> None:
        if self._is_in_cell and (text := self._runner.ask_for_stack()):
            self._send({"type": "stack", "text": text})

    def _undo(self) -> None:
        self._tell_stack()
        spare, self._spare, self._wants_undo = self._spare, None, False
        # What a stopped cell wrote last may be measured only after this.
        self._is_in_cell = self._was_over_disk = False
        self._setting.processes.kill_all(but=spare)
        self._pass_all_output()
        reap()
        if self._watchdog:
            self._watchdog.forgive()
        if spare and send_signal(spare, 0):
            # The spare answers the host itself, or exits if it has reason to doubt its state.
            self._runner.wake(spare)
            self._is_waking = True
        else:
            self._replace_runner(_LOST)

    def _reset(self) -> None:
        self._spare = None
        self._setting.processes.kill_all()
        self._setting.on_reset()
        self._replace_runner({"type": "done"})

    def _replace_runner(self, reply: Message) -> None:
        self._is_waking = False
        self._runner.close()
        self._runner = RunnerProcess(self._setting)
        self._send(reply)

    def _send(self, message: Message) -> None:
        self._to_host.write(encode_frame(message))


def _notice_children() -> int:
    """A descriptor that is readable once a child has ended."""
    readable, writable = os.pipe()
    os.set_blocking(readable, False)
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda _number, _frame: None)
    # Linux keeps from pid 1 any signal that it does not handle.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return readable


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"
