"""Pseudo-terminals. The host's lie in the same folder, so the supervisor opens a kernel's own."""

import errno
import os
import re
from contextlib import suppress

from ...supervisor.processes import Processes
from ..jail import MAX_TERMINALS

_TERMINAL = re.compile(r"/dev/(?:ptmx|pts/([0-9]+))")
_FLAGS = os.O_RDWR | os.O_NOCTTY


def open_terminal(path: str, processes: Processes) -> int | None:
    """A new terminal, or the other end of one that the kernel has. None for any other path."""
    if not (named := _TERMINAL.fullmatch(path)):
        return None
    if not named[1]:
        if len(_held_by(processes)) >= MAX_TERMINALS:
            raise OSError(errno.ENOSPC, "")
        return os.open(path, _FLAGS)

    if named[1] in _held_by(processes):
        descriptor = os.open(path, _FLAGS)
        # Until it was open, the kernel could have let the number pass to another terminal.
        if named[1] in _held_by(processes):
            return descriptor
        os.close(descriptor)
    raise OSError(errno.ENOENT, "")


def _held_by(processes: Processes) -> set[str]:
    """The numbers of the terminals whose controlling end they have."""
    numbers: set[str] = set()
    for pid in processes.members():
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if os.readlink(f"/proc/{pid}/fd/{name}").endswith("/ptmx"):
                        with open(f"/proc/{pid}/fdinfo/{name}") as file:
                            numbers.update(re.findall(r"^tty-index:\t(\d+)", file.read(), re.M))
    return numbers
