"""Under a root host the fork server becomes `nobody`, as root is exempt from a process limit."""

import os
import signal
from contextlib import suppress

from . import linux
from .jail import write_file

_NOBODY = 65534


def leave_root(private_paths: list[str]) -> None:
    """`private_paths` stay readable, as they would be for a host that is an ordinary user."""
    # Bubblewrap covers parts of a root's /proc, and Linux then lets no kernel mount its own.
    linux.mount("proc", "/proc", "proc", linux.MS_NOSUID | linux.MS_NODEV | linux.MS_NOEXEC)
    for path in private_paths:
        # Where the file system cannot do this, only what anyone may read is readable.
        with suppress(OSError):
            _show_as_nobodys(path)

    os.setgroups([])
    os.setresgid(_NOBODY, _NOBODY, _NOBODY)
    os.setresuid(_NOBODY, _NOBODY, _NOBODY)
    # Changing user cleared this, and without it a kernel could not write its own id maps.
    linux.set_dumpable(True)


def _show_as_nobodys(path: str) -> None:
    owner = os.stat(path)
    holder = linux.clone(linux.NEW_USERS)
    while holder == 0:
        signal.pause()
    try:
        write_file(f"/proc/{holder}/uid_map", f"{owner.st_uid} {_NOBODY} 1")
        write_file(f"/proc/{holder}/gid_map", f"{owner.st_gid} {_NOBODY} 1")
        with open(f"/proc/{holder}/ns/user") as namespace:
            linux.remount_with_owners(path, namespace.fileno())
    finally:
        os.kill(holder, signal.SIGKILL)
        os.waitpid(holder, 0)
