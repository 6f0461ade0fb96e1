"""For a supervisor that speaks to the host on stdin and stdout."""

import os


def take_standard_streams() -> tuple[int, int]:
    """Moves them to other descriptors, where nothing reads or prints by accident."""
    host = (os.dup(0), os.dup(1))
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    return host
