"""A kernel's own folders: making, emptying and removing them."""

import os
import stat
import sys
from binascii import a2b_base64
from collections.abc import Container
from contextlib import suppress
from importlib import import_module

from ..channel import Message

# Where a kernel may keep its files, best first, unless the host names a `temporary` folder.
_PARENTS = ["/tmp", "/dev/shm"]


class Scratch:
    """A woken kernel gets its old paths back if they are free, as its variables may hold them."""

    def __init__(self, settings: Message) -> None:
        self.path = self.work = self.temporary = ""
        self._id: str = settings["id"]
        named = settings.get("temporary")
        self._parents = [os.path.realpath(named)] if named else _PARENTS
        old_ids = [settings["folderId"]] if "folderId" in settings else []
        self._candidates = [
            os.path.join(parent, f"codewright-{each}")
            for parent in self._parents
            for each in (*old_ids, self._id)
        ]

    def make(self) -> None:
        for path in self._candidates:
            with suppress(OSError):
                os.mkdir(path, 0o700)
                self.path, self.work, self.temporary = path, f"{path}/work", f"{path}/tmp"
                # The first says whose it is.
                for folder in (f"{path}/{self._id}", self.work, self.temporary):
                    os.mkdir(folder)
                os.environ["TMPDIR"] = self.temporary
                return
        sys.exit(f"no folder can be made in {' or '.join(self._parents)}")

    def empty(self) -> None:
        for folder in (self.work, self.temporary):
            empty_folder(folder)

    def remove(self) -> None:
        """Another process may do this for one that was killed."""
        for path in self._candidates:
            if path == self.path or os.path.isdir(os.path.join(path, self._id)):
                with suppress(OSError):
                    empty_folder(path)
                    os.rmdir(path)


def empty_folder(folder: str, keep: Container[str] = ()) -> None:
    """Follows no link, and is not put off by what a cell has made read-only, or nested deep."""
    if os.path.islink(folder):
        return
    here = _enter(folder, None)
    # The names that lead from `folder` to here, each with the folders that are left beside it.
    way: list[tuple[str, list[str]]] = []
    try:
        left = _remove_files(here, keep)
        while left or way:
            if left:
                way.append((left.pop(), left))
                here = _enter(way[-1][0], here)
                left = _remove_files(here)
            else:
                name, left = way.pop()
                here = _enter("..", here)
                os.rmdir(name, dir_fd=here)
    finally:
        os.close(here)


def _enter(name: str, parent: int | None) -> int:
    """Opens a folder, and closes its parent."""
    mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
    if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
        with suppress(PermissionError):
            os.chmod(name, mode | 0o700, dir_fd=parent)
    opened = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    if parent is not None:
        os.close(parent)
    return opened


def _remove_files(folder: int, keep: Container[str] = ()) -> list[str]:
    """Gives the folders, which are left."""
    folders = []
    for entry in [each for each in os.scandir(folder) if each.name not in keep]:
        if entry.is_dir(follow_symlinks=False):
            folders.append(entry.name)
        else:
            os.remove(entry.name, dir_fd=folder)
    return folders


def install_time_zones(folder: str) -> None:
    """Gives `zoneinfo` its data, which the host sends only if the container has none."""
    with suppress(ModuleNotFoundError):
        archive = a2b_base64(import_module("codewright_guest.time_zones").ARCHIVE)
        path = os.path.join(folder, ".tzdata.zip")
        with open(path, "wb") as file:
            file.write(archive)
        if path not in sys.path:
            sys.path.append(path)
