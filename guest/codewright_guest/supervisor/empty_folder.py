"""Empties a kernel's folder, for a backend that resets in place."""

import os
from contextlib import suppress


def empty_folder(folder: str) -> None:
    """Follows no link, and is not put off by what a cell has made read-only."""
    if os.path.islink(folder):
        return
    with suppress(PermissionError):
        os.chmod(folder, os.stat(folder).st_mode | 0o700)
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            empty_folder(entry.path)
            os.rmdir(entry.path)
        else:
            os.remove(entry.path)
