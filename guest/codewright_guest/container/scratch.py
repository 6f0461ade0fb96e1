"""The folders that a kernel in a container writes to."""

import os
import sys
from binascii import a2b_base64
from contextlib import suppress
from importlib import import_module

# Where a kernel may keep its files in somebody else's container, best first.
SCRATCH_PARENTS = ["/tmp", "/dev/shm"]


def install_time_zones(folder: str) -> None:
    """Gives `zoneinfo` its data, which the host sends only if the container has none."""
    with suppress(ModuleNotFoundError):
        archive = a2b_base64(import_module("codewright_guest.time_zones").ARCHIVE)
        path = os.path.join(folder, ".tzdata.zip")
        with open(path, "wb") as file:
            file.write(archive)
        if path not in sys.path:
            sys.path.append(path)
