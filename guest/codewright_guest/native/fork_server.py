"""Runs inside bubblewrap, imports the packages once, and forks a kernel for each connection."""

import gc
import json
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from .. import libraries
from ..channel import Message
from ..open_files import close_all_but
from ..supervisor.processes import NamespaceProcesses, all_pids
from ..supervisor.runner_process import RunnerProcess, RunnerSetting, prepare_interpreter
from ..supervisor.spares import has_system_threads
from ..supervisor.supervisor import Supervisor
from ..supervisor.watchdog import Watchdog
from . import linux
from .jail import WORKING_FOLDER, Jail, leave_root

_SOCKET = "/run/server/socket"
_BACKLOG = 4096
_HOST = 0

_LIMITS_PROCESSES, _FAILED, _NO_PROCESS_LIMIT = 0, 1, 2


def main(settings: Message) -> None:
    if linux.MACHINE not in linux.ARCHITECTURES:
        sys.exit(f"there is no system call filter for {linux.MACHINE}")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_SOCKET)
    listener.listen(_BACKLOG)

    if os.getuid() == 0:
        leave_root(settings["privatePaths"])
    jail = Jail(settings["limits"])
    _self_test(jail)
    unreadable = [path for path in settings["privatePaths"] if not os.access(path, os.R_OK)]
    print(json.dumps({"limitsProcesses": bool(jail.max_processes), "unreadable": unreadable}))
    sys.stdout.close()

    # The host can connect already, and goes on with its own work while the packages load.
    os.environ.update(json.loads(os.environ.pop("CODEWRIGHT_ENV")))
    prepare_interpreter()
    modules: list[str] = settings["preload"]
    while True:
        progress, report = os.pipe()
        if (server := os.fork()) == 0:
            _preload(settings["paths"], modules, report)
            _serve(listener, jail, settings["limits"])
        os.close(report)
        with open(progress, "rb") as file:
            loaded = len(file.read())
        os.waitpid(server, 0)
        if loaded == len(modules):
            os._exit(0)
        # That module failed, crashed or started a thread. Each kernel can import it for itself.
        del modules[loaded]


def _preload(paths: list[str], modules: list[str], report: int) -> None:
    """Writes a byte to `report` for each module that is fit to be forked."""
    libraries.add_paths(paths)
    for name in modules:
        if not libraries.preload(name) or not _threads_end():
            os._exit(1)
        os.write(report, b".")
    os.close(report)

    # A collection in a kernel would otherwise write to, and so copy, every object's page.
    gc.collect()
    gc.freeze()


def _threads_end() -> bool:
    """Gives a moment to one that is on its way out, such as Matplotlib's timer."""
    for _ in range(20):
        if not has_system_threads():
            return True
        time.sleep(0.01)
    return False


def _serve(listener: socket.socket, jail: Jail, limits: Message) -> NoReturn:
    """Keeps one kernel waiting for the next connection, and makes another when that is taken."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        # Each end of this learns from its closing that the other has moved on, or died.
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, suppress(OSError):
                if jail.fork() == 0:
                    _be_kernel(listener, theirs, jail, limits)
            _wait_for(ours)
            was_taken = ours.recv(1)
        # Only now, so that the first kernel does not wait for it. All later ones share it.
        import_module("..state.snapshot", __package__)
        if not was_taken:
            # No kernel could be made. The next caller is turned away, and then it is tried again.
            _wait_for(listener)
            listener.accept()[0].close()


def _wait_for(source: socket.socket) -> None:
    # The host writes nothing to stdin, so that is readable only once the host is gone.
    if _HOST in select.select([_HOST, source.fileno()], [], [])[0]:
        os._exit(0)


def _be_kernel(
    listener: socket.socket, server: socket.socket, jail: Jail, limits: Message
) -> NoReturn:
    try:
        # Nothing that the server had open may reach a guest.
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(null, descriptor)
        close_all_but({0, 1, 2, listener.fileno(), server.fileno()})
        jail.lock()
        processes = NamespaceProcesses()
        runner = RunnerProcess(RunnerSetting(WORKING_FOLDER, limits["memoryMb"], processes))

        with listener, server:
            if server in select.select([listener, server], [], [])[0]:
                os._exit(0)
            connection, _ = listener.accept()
            server.send(b"!")
        with connection:
            Supervisor((connection.fileno(),) * 2, runner, Watchdog(processes, limits)).serve()
            processes.signal_all(signal.SIGKILL)
    finally:
        os._exit(0)


def _self_test(jail: Jail) -> None:
    """Makes one jail and looks at it from inside, before any kernel is trusted to one.

    Exits if confinement does not hold. Turns the process limit off where it cannot work.
    """
    pid = jail.fork()
    if pid == 0:
        try:
            jail.lock()
            _check_confinement()
            os._exit(_LIMITS_PROCESSES if _process_limit_works() else _NO_PROCESS_LIMIT)
        except BaseException as error:
            print(error, file=sys.stderr, flush=True)
        finally:
            os._exit(_FAILED)

    outcome = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if outcome == _NO_PROCESS_LIMIT:
        jail.max_processes = None
    elif outcome != _LIMITS_PROCESSES:
        sys.exit("the self-test of a kernel's confinement failed")


def _check_confinement() -> None:
    with open("/proc/self/status") as file:
        status = {name: value.strip() for name, _, value in (line.partition(":") for line in file)}
    with open("/proc/net/dev") as file:
        has_traffic = any(line.split()[1] != "0" for line in list(file)[2:])

    checks = {
        "other processes are hidden": all_pids() == [1],
        "capabilities are dropped": not any(int(status[name], 16) for name in ("CapPrm", "CapBnd")),
        "system calls are filtered": not _can_make_namespace(),
        "the root folder is read-only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
        "the network is its own": not has_traffic,
    }
    for claim, holds in checks.items():
        if not holds:
            raise RuntimeError(f"it is not true that {claim}")


def _can_make_namespace() -> bool:
    try:
        if linux.clone(linux.NEW_USERS) == 0:
            os._exit(0)
    except PermissionError:
        return False
    return True


def _process_limit_works() -> bool:
    """Before Linux 5.14 it counts all of a user's processes, not one namespace's."""
    resource.setrlimit(resource.RLIMIT_NPROC, (2, 2))
    for children in range(2):
        try:
            if os.fork() == 0:
                signal.pause()
                os._exit(0)
        except BlockingIOError:
            return children == 1
    return False
