"""The kernels' folders, side by side in one of the user's. A process holds a lock on each.

So a folder whose lock is free was left by a process that was killed, and anyone may remove it.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fcntl import LOCK_EX, LOCK_NB, flock

from ... import workspace
from ...supervisor.scratch import empty_folder

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class LockedFolder:
    def __init__(self, base: str) -> None:
        while True:
            self.path = f"{base}/{os.urandom(6).hex()}"
            os.mkdir(self.path, 0o700)
            # Until it is locked, it looks as if it had been left.
            with suppress(FileNotFoundError):
                self._lock = os.open(self.path, _FOLDER)
                flock(self._lock, LOCK_EX)
                if os.path.exists(self.path):
                    return
                os.close(self._lock)

    def remove(self) -> None:
        _remove(self.path)


class KernelFolder(LockedFolder):
    """Guests may use `work` and `temporary`, but cannot move or remove either."""

    def __init__(self, base: str) -> None:
        super().__init__(base)
        self._name_parts()
        for part in (self.work, self.temporary, self.shared):
            os.mkdir(part)

    def remove(self) -> None:
        try:
            # Most are empty.
            for path in (self.work, self.temporary, self.shared, self.path):
                os.rmdir(path)
        except OSError:
            super().remove()

    def take_name(self, name: str) -> bool:
        """That of a saved kernel's folder, unless one that lives has it."""
        wanted = f"{os.path.dirname(self.path)}/{name}"
        _remove_if_left(wanted)
        try:
            os.rename(self.path, wanted)
        except OSError:
            return False
        self.path = wanted
        self._name_parts()
        return True

    @contextmanager
    def pin(self, path: str, *, follows: bool = True) -> Iterator[str]:
        """A path to the same file that no guest can redirect. Refuses one outside this folder."""
        descriptor = os.open(path, os.O_PATH | (0 if follows else os.O_NOFOLLOW))
        try:
            pinned = f"/proc/self/fd/{descriptor}"
            if not os.readlink(pinned).startswith(f"{self.path}/"):
                raise OSError(errno.EACCES, "")
            yield pinned
        finally:
            os.close(descriptor)

    def mark(self, path: str) -> None:
        """Moves on the change time of a file's folder, so that the runner looks in it for edits."""
        if not workspace.marks:
            return
        with (
            suppress(OSError),
            self.pin(path) as file,
            self.pin(os.path.dirname(os.readlink(file))) as folder,
        ):
            os.chmod(folder, os.stat(folder).st_mode)

    def _name_parts(self) -> None:
        self.work, self.temporary, self.shared = (
            f"{self.path}/{name}" for name in ("work", "tmp", "shm")
        )


def first_folder_in(parent: str) -> LockedFolder:
    """Makes the user's base folder if need be. That is removed with the last folder in it."""
    base = f"{parent}/codewright-{os.getuid()}"
    while True:
        with suppress(FileExistsError):
            os.mkdir(base, 0o700)
        with suppress(FileNotFoundError):
            status = os.lstat(base)
            if status.st_uid == os.getuid() and status.st_mode & ~0o7000 == stat.S_IFDIR | 0o700:
                return LockedFolder(base)
            # Somebody else has taken the name.
            base = f"{parent}/codewright-{os.urandom(6).hex()}"


def sweep(base: str) -> None:
    with suppress(OSError):
        for name in os.listdir(base):
            _remove_if_left(f"{base}/{name}")


def _remove_if_left(path: str) -> None:
    with suppress(OSError):
        lock = os.open(path, _FOLDER)
        try:
            flock(lock, LOCK_EX | LOCK_NB)
            if os.path.samestat(os.fstat(lock), os.lstat(path)):
                _remove(path)
        finally:
            os.close(lock)


def _remove(path: str) -> None:
    empty_folder(path)
    os.rmdir(path)
