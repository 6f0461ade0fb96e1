"""A runner in a process of its own: the supervisor's handle on it, and its main loop."""

import _thread
import faulthandler
import os
import re
import resource
import select
import signal
import site
import sys
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import NamedTuple, NoReturn, Protocol

from .. import libraries
from ..channel import Channel
from ..native.linux import become_guest
from ..open_files import OpenFiles, close_all_but
from ..runner import Runner
from .processes import Processes, reap, send_signal
from .relay import READ_BYTES, Inlet, Outlet
from .spares import Spares, Woken

# The requests that run a cell's code, and so may have to be stopped.
UNDOABLE = ("run", "save", "load")

# Out of the way of the low numbers that a cell's own code might assume.
_INBOUND, _OUTBOUND, _WAKE, _STACK = 60, 61, 62, 63
# Has the runner write its stack and die, even in the middle of a call into C.
_LAST_WORDS = signal.SIGVTALRM
# Only a cell that has taken that signal for itself is waited for so long.
_LAST_WORDS_SECONDS = 0.25
# A thread's whole stack counts towards the memory limit, used or not.
_THREAD_STACK_BYTES = 2 << 20
# Waited before a spare is forked, unless cells come in a row. The host then has the processor to
# take in the result, and a kernel that is closed after one cell forks none.
_LULL_SECONDS = 0.003


class Broker(Protocol):
    """Answers the system calls that a runner's jail passes to the supervisor."""

    descriptor: int

    def answer(self, is_ready: bool) -> None: ...

    def close(self) -> None: ...


def _plain_fork(prepare: Callable[[], None]) -> tuple[int, None]:
    if (pid := os.fork()) == 0:
        prepare()
    return pid, None


class RunnerSetting(NamedTuple):
    folder: str
    memory_mb: int
    processes: Processes
    # The kernel's own folder for temporary files.
    temporary: str = "/tmp"
    # Empties the kernel's folders, for a backend that resets in place.
    on_reset: Callable[[], None] = lambda: None
    # Like `os.fork`, for a jail that the runner enters alone. The child calls its argument first.
    fork: Callable[[Callable[[], None]], tuple[int, Broker | None]] = _plain_fork


def prepare_interpreter() -> None:
    """What `site` would have done, and what each runner would otherwise do for itself."""
    site.setquit()
    site.sethelper()
    _thread.stack_size(_THREAD_STACK_BYTES)
    libraries.fit_multiprocessing()


class RunnerProcess:
    """The supervisor keeps both ends of each pipe, as a woken spare goes on using them."""

    def __init__(self, setting: RunnerSetting) -> None:
        self.setting = setting
        self._pipes = [os.pipe() for _ in range(6)]
        stdout, stderr, frames_out, frames_in, wake, stack = self._pipes
        self._unread, self._wake, self._stack = frames_in[0], wake[1], stack[0]

        self.pid: int | None
        supervisor = os.getpid()
        try:
            self.pid, self.broker = setting.fork(lambda: _become_runner(setting.memory_mb))
            if self.pid == 0:
                written = {1: stdout[1], 2: stderr[1], _OUTBOUND: frames_out[1], _STACK: stack[1]}
                _serve(setting, {**written, _INBOUND: frames_in[0], _WAKE: wake[0]})
        finally:
            if os.getpid() != supervisor:
                os._exit(1)

        self.inlet, self.outlet = Inlet(frames_out[0]), Outlet(frames_in[1])
        self.outputs = {stdout[0]: "stdout", stderr[0]: "stderr"}
        for descriptor in self.outputs:
            os.set_blocking(descriptor, False)

    def ask_for_stack(self) -> str:
        """Its threads' Python stacks, the latest call first. It does not live on after this."""
        pid, stack, deadline = self.pid, b"", monotonic() + _LAST_WORDS_SECONDS
        if not pid:
            return ""
        self.setting.processes.signal_all(signal.SIGSTOP)
        send_signal(pid, _LAST_WORDS)
        send_signal(pid, signal.SIGCONT)
        while monotonic() < deadline and len(stack) < READ_BYTES:
            is_gone = pid in reap() or not send_signal(pid, 0)
            if select.select([self._stack], [], [], 0.001)[0]:
                stack += os.read(self._stack, READ_BYTES)
            elif is_gone or re.search(rb'"<cell \d+>", line \d+ in <module>', stack):
                break
        return stack[:READ_BYTES].decode(errors="replace")

    def wake(self, spare: int) -> None:
        """Makes a spare the runner. Whatever was on its way to or from the old one is dropped."""
        self.inlet.discard()
        self.outlet.backlog.clear()
        while unread := select.select([self._unread, self._stack], [], [], 0)[0]:
            os.read(unread[0], READ_BYTES)
        self.pid = spare
        os.write(self._wake, b"!")

    def close(self) -> None:
        if self.broker:
            self.broker.close()
        for ends in self._pipes:
            for descriptor in ends:
                os.close(descriptor)


def _become_runner(memory_mb: int) -> None:
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.setpgid(0, 0)
    if sys.platform == "linux":
        become_guest()
        _limit_memory(memory_mb << 20)


def _limit_memory(extra_bytes: int) -> None:
    """`RLIMIT_AS` would count address space that libraries reserve and never use."""
    descriptor = os.open("/proc/self/statm", os.O_RDONLY)
    data_bytes = int(os.read(descriptor, 256).split()[5]) * resource.getpagesize()
    os.close(descriptor)
    # A lower limit that the host was given stands.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (data_bytes + extra_bytes,) * 2)


def _serve(setting: RunnerSetting, descriptors: dict[int, int]) -> NoReturn:
    for number, source in descriptors.items():
        os.dup2(source, number, inheritable=number < _INBOUND)
    close_all_but({0, *descriptors})

    faulthandler.register(_LAST_WORDS, _STACK, all_threads=True, chain=True)

    channel = Channel(_INBOUND, _OUTBOUND)
    own = {0, *descriptors}
    spares = Spares(setting.processes, wake=_WAKE, survey=lambda: OpenFiles(own, runner.flusher))
    runner: Runner = Runner(channel, setting.folder, setting.temporary, spares.is_undo_in_doubt)
    # A broker would hold its system calls until the kernel is opened.
    if setting.fork is _plain_fork and channel.is_quiet(_LULL_SECONDS):
        runner.rehearse()
    while True:
        try:
            _serve_one(channel, runner, spares)
        except Woken:
            channel.send({"type": "undone", "state": "restored"})


def _serve_one(channel: Channel, runner: Runner, spares: Spares) -> None:
    if spares.is_wanted and channel.is_quiet(0 if spares.is_hurried else _LULL_SECONDS):
        spares.renew()
    request, payload = channel.next_request()
    # Until now the host might still have asked to undo the last cell.
    spares.drop_superseded()
    if request["type"] == "lull":
        spares.is_hurried = False
        if spares.pid:
            runner.rehearse()
        return
    if request["type"] == "rest":
        spares.release()
        return
    if request["type"] == "replace-spare":
        spares.replace()
        channel.send({"type": "done"})
        return

    if request["type"] in UNDOABLE:
        if spares.is_stale:
            spares.renew()
        # By hand, as the cell is waiting, and `to_json` is slow when it has not run for a while.
        channel.send(f'{{"type":"spare","pid":{spares.pid or "null"}}}')
    runner.serve(request, payload)
    # An alarm that a cell left set would go off in the runner's own code, and end it.
    signal.alarm(0)

    # A runner that has done nothing needs no spare: a new one is just the same.
    if not runner.is_pristine and request["type"] not in ("read-file", "save", "list-edits"):
        spares.mark_stale()
    # Nor does a notebook, which ends at a cell that is stopped.
    if "notebook" in request:
        spares.is_stale = False
