"""Imports the packages once, and forks a kernel for each connection."""

import gc
import json
import os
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
from ..supervisor.runner_process import prepare_interpreter
from ..supervisor.spares import has_system_threads
from .call_numbers import ARCHITECTURES, MACHINE
from .jail import Jail

_BACKLOG = 4096
_HOST = 0


def main(settings: Message) -> None:
    if MACHINE not in ARCHITECTURES:
        sys.exit(f"there is no system call filter for {MACHINE}")
    listener = socket.socket(socket.AF_UNIX)
    # By a short name, as a socket's whole path may have only 107 bytes.
    os.chdir(settings["socketFolder"])
    listener.bind("socket")
    os.chdir("/")
    listener.listen(_BACKLOG)

    jail = _make_jail(settings)
    jail.self_test()
    unreadable = [path for path in settings["privatePaths"] if not os.access(path, os.R_OK)]
    print(json.dumps({"limitsProcesses": jail.limits_processes, "unreadable": unreadable}))
    sys.stdout.close()

    # The host can connect already, and goes on with its own work while the packages load.
    os.environ.update(json.loads(os.environ.pop("CODEWRIGHT_ENV")))
    prepare_interpreter()
    modules: list[str] = settings["preload"]
    while True:
        progress, report = os.pipe()
        if (server := os.fork()) == 0:
            jail.confine_server()
            _preload(settings["paths"], modules, report)
            _serve(listener, jail)
        os.close(report)
        with open(progress, "rb") as file:
            loaded = len(file.read())
        jail.wait_for(server)
        if loaded == len(modules):
            listener.close()
            jail.close()
        # That module failed, crashed or started a thread. Each kernel can import it for itself.
        del modules[loaded]


def _make_jail(settings: Message) -> Jail:
    if settings["jail"] == "landlock":
        from .landlock.jail import LandlockJail

        return LandlockJail(settings)
    from .namespaces import NamespaceJail

    return NamespaceJail(settings)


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


def _serve(listener: socket.socket, jail: Jail) -> NoReturn:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    _fork_for_next(listener, jail)
    # Only now, so that the first kernel does not wait for it. All later ones share it.
    import_module("..state.snapshot", __package__)
    while True:
        _fork_for_next(listener, jail)


def _fork_for_next(listener: socket.socket, jail: Jail) -> None:
    # The host writes nothing to stdin, so that is readable only once the host is gone.
    if _HOST in select.select([_HOST, listener.fileno()], [], [])[0]:
        os._exit(0)
    # If no kernel can be made, its connection is closed.
    with suppress(OSError), listener.accept()[0] as connection:
        if jail.fork() == 0:
            _be_kernel(connection, jail)


def _be_kernel(connection: socket.socket, jail: Jail) -> NoReturn:
    try:
        # Nothing that the server had open may reach a guest.
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(null, descriptor)
        close_all_but({0, 1, 2, connection.fileno()})
        jail.serve(connection)
    finally:
        jail.close_kernel()
