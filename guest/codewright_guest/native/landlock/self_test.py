"""Looks at a Landlock jail from inside, before any kernel is trusted to one."""

import os
import select
import socket
from collections.abc import Callable

from ...supervisor.processes import children_of
from ..jail import require_all, status_of
from .kernel import Kernel


def self_test(kernel: Kernel, outside: str) -> None:
    """As a supervisor. `outside` is a folder that kernels may read, and the server may change."""
    supervisor = os.getpid()
    ended, alive = os.pipe()
    pid, broker = kernel.fork(lambda: os.setpgid(0, 0))
    if not broker:
        _check_confinement(supervisor, outside)
        os._exit(0)

    os.close(alive)
    has_children = children_of(supervisor) == [pid]
    while ended not in select.select([ended, broker.descriptor], [], [])[0]:
        broker.answer(is_ready=True)
    if os.waitpid(pid, 0)[1]:
        # It has said why.
        os._exit(1)
    require_all({"/proc lists a process's children": has_children})


def _check_confinement(supervisor: int, outside: str) -> None:
    with open("own", "w"):
        pass
    mode = os.stat(outside).st_mode
    checks = {
        "the supervisor can read a kernel's memory": _works(lambda: os.chmod("own", 0o600)),
        "capabilities are dropped": not int(status_of("self")["CapPrm"], 16),
        "other folders are closed": not _works(lambda: os.listdir(os.path.dirname(outside))),
        "other folders are read-only": not _works(lambda: os.mkdir(f"{outside}/new")),
        "their modes are fixed": not _works(lambda: os.chmod(outside, mode)),
        "other processes are hidden": not _works(lambda: status_of(supervisor)),
        "they cannot be signalled": not _works(lambda: os.kill(supervisor, 0)),
        "there is no network": not _works(socket.socket),
    }
    require_all(checks)


def _works(act: Callable[[], object]) -> bool:
    try:
        act()
    except OSError:
        return False
    return True
