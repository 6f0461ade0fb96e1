"""One kernel in the Landlock jail, as its supervisor sets it up."""

import errno
import os
import re
import signal
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ... import failures
from ...channel import Message
from ...supervisor.processes import TreeProcesses, children_file, reap
from ...supervisor.runner_process import RunnerProcess, RunnerSetting
from ...supervisor.supervisor import Supervisor
from ...supervisor.watchdog import Watchdog
from ..baseline import copy_baseline, read_name
from ..jail import SPARES
from .broker import Broker
from .file_calls import FileCalls
from .folders import KernelFolder
from .listener import listen
from .process_calls import ProcessCalls
from .quota import Quota
from .ruleset import MAKE_SOCKET, MOVE, OWN, READ_FILE, READ_FOLDER, Grant, restrict

# The host names a saved kernel's folder with this many bytes, or sends as many spaces.
_NAME_BYTES = 12


class Plan(NamedTuple):
    """What all the kernels of a server share."""

    abi: int
    # The folder that holds theirs.
    base: str
    limits: Message
    grants: list[Grant]
    filter: bytes
    # Files to open in place of the host's, by those files' paths.
    stand_ins: dict[str, str]
    # The folder that holds a workspace's, if there is one.
    baselines: str


class Kernel:
    def __init__(self, plan: Plan) -> None:
        # The server ignores it, and then no child could be waited for.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._plan = plan
        self._processes = TreeProcesses()
        self._processes.lead()
        self._folder = KernelFolder(plan.base)
        self._quota = Quota(self._folder, self._processes, plan.limits["diskMb"] << 20)
        # The supervisor makes its guests' sockets. Every layer must allow a move between folders.
        own = [(self._folder.work, OWN), (self._folder.temporary, OWN)]
        restrict(plan.abi, own, MAKE_SOCKET | MOVE)

    def _start_runner(self) -> RunnerProcess:
        folder, memory_mb = self._folder, self._plan.limits["memoryMb"]
        return RunnerProcess(
            RunnerSetting(folder.work, memory_mb, self._processes, folder.temporary, fork=self.fork)
        )

    def fork(self, prepare: Callable[[], None]) -> tuple[int, Broker | None]:
        """The child is confined, and the parent must answer its broker."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                if (pid := os.fork()) == 0:
                    prepare()
                    listener = self._confine()
                    # To open a file now would wait for ever, and `send_fds` may import a module.
                    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
                    theirs.sendmsg([b"!"], [rights])
                    os.close(listener)
                    return 0, None
            _, (listener,), _, _ = socket.recv_fds(ours, 1, 1)

        files = FileCalls(self._folder, self._processes, self._quota, self._plan.stand_ins)
        processes = ProcessCalls(self._processes, self._plan.limits["processes"] + SPARES)
        return pid, Broker(listener, files, processes)

    def serve(self, connection: socket.socket) -> None:
        runner = self._start_runner()
        name = connection.recv(_NAME_BYTES).decode()
        baseline = read_name(connection) if self._plan.baselines else ""
        # Left open until the folder is gone, as its end is what the host waits for.
        host = connection.detach()
        if re.fullmatch("[0-9a-f]{12}", name) and self._folder.take_name(name):
            self._processes.kill_all()
            runner.close()
            runner = self._start_runner()

        watchdog = Watchdog(self._processes, self._plan.limits, self._quota)
        if baseline:
            copy_baseline(f"{self._plan.baselines}/{baseline}", self._folder.work)
            self._quota.note_workspace()
            # The copiers' time is not the guest's, which would be paused to make up for it.
            watchdog.forgive()
        Supervisor((host, host), runner, watchdog).serve()

    def close(self) -> None:
        # None can fork any more, as nobody answers. Each one's children come here as it dies.
        with suppress(ChildProcessError):
            while True:
                self._processes.signal_all(signal.SIGKILL)
                os.wait()
                reap()
        self._folder.remove()

    def _confine(self) -> int:
        work, temporary = self._folder.work, self._folder.temporary
        os.chdir(work)
        use_as_home(temporary)
        self._quota.limit_own_lengths()
        failures.explainers.append(self._explain)
        own = [("/proc", READ_FOLDER), (work, OWN), (temporary, OWN)]
        asked_often = (children_file(pid, pid) for pid in (os.getpid(), os.getppid()))
        own += ((path, READ_FILE) for path in asked_often)
        restrict(self._plan.abi, [*self._plan.grants, *own])
        return listen(self._plan.filter)

    def _explain(self, error: OSError) -> str | None:
        if error.errno == errno.EFBIG:
            return "No space left within limits.diskMb"
        folder, path = self._folder, error.filename
        is_outside = isinstance(path, str) and path[:1] == "/" and not path.startswith(folder.path)
        if error.errno == errno.EACCES and is_outside:
            return (
                f"This kernel's own are the working folder, {folder.work}, "
                f"and in place of /tmp, {folder.temporary}"
            )
        return None


def use_as_home(folder: str) -> None:
    os.environ.update(HOME=folder, TMPDIR=folder)
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = None
