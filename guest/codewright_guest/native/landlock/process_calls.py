"""The calls that start or touch a process. There is no pid namespace to keep them to the kernel."""

import errno
import os
import struct
from collections.abc import Callable
from contextlib import suppress

from ...supervisor.processes import TreeProcesses, read_stat, send_signal, threads_of
from .listener import Call, as_int

# Where a `struct sigaction` has its flags, and the one that restarts an interrupted call.
_ACTION = struct.Struct("QQ")
_RESTART = 0x10000000
_DEFAULT_OR_IGNORE = (0, 1)


class ProcessCalls:
    def __init__(self, processes: TreeProcesses, max_threads: int) -> None:
        self._processes = processes
        self._max_threads = max_threads
        # The last count, and all that have been let start since.
        self._at_most = 1

    def handlers(self) -> dict[str, Callable[..., None]]:
        aimed = (
            *("tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "prlimit64"),
            *("sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"),
        )
        return {
            **dict.fromkeys(("clone", "fork", "vfork"), self._start),
            **dict.fromkeys(aimed, self._aim_at),
            "setpriority": lambda call, _kind, pid, *_: self._aim_at(call, pid),
            "kill": self._kill,
            "setpgid": self._join_group,
            "rt_sigaction": self._handle_children,
        }

    def _start(self, call: Call, *_: int) -> None:
        """`RLIMIT_NPROC` is no use: it counts all of a user's processes, and ignores root."""
        if self._at_most >= self._max_threads:
            self._at_most = sum(len(threads_of(pid)) for pid in self._processes.members())
        if self._at_most >= self._max_threads:
            raise OSError(errno.EAGAIN, "")
        self._at_most += 1
        call.proceed()

    def _aim_at(self, call: Call, pid: int, *_: int) -> None:
        if not self._processes.includes(as_int(pid)):
            raise OSError(errno.ESRCH, "")
        call.proceed()

    def _kill(self, call: Call, pid: int, number: int, *_: int) -> None:
        pid = as_int(pid)
        if pid > 0:
            return self._aim_at(call, pid)
        if pid == 0:
            return call.proceed()

        members = self._processes.members()
        if pid < -1:
            # A group lies within one session, and no outsider is in any of the kernel's.
            if not any(read_stat(member)[2:3] == [b"%d" % -pid] for member in members):
                raise OSError(errno.ESRCH, "")
            return call.proceed()
        caller = call.process()
        if not sum(send_signal(each, as_int(number)) for each in members if each != caller):
            raise OSError(errno.ESRCH, "")
        return call.succeed()

    def _join_group(self, call: Call, _pid: int, group: int, *_: int) -> None:
        """From the supervisor's group, a signal to one's own group would reach the supervisor."""
        if as_int(group) == os.getpgrp():
            raise OSError(errno.EPERM, "")
        call.proceed()

    def _handle_children(self, call: Call, _number: int, address: int, *_: int) -> None:
        """Has a handler of SIGCHLD restart the call that it interrupts.

        A call that waits for the supervisor can be interrupted, which nothing expects of `fork`.
        Without this, dash would now and then fail to start the second command of a pipeline.
        """
        with suppress(OSError):
            handler, flags = _ACTION.unpack(call.read(address, _ACTION.size)) if address else (0, 0)
            if handler not in _DEFAULT_OR_IGNORE and not flags & _RESTART:
                call.write(address, _ACTION.pack(handler, flags | _RESTART))
        call.proceed()
