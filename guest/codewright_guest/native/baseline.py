"""Gives a kernel a workspace's baseline: as an overlay where that works, and else as a copy."""

import errno
import os
import signal
import socket
from contextlib import suppress

from .. import failures, workspace
from . import linux

# The host names a baseline with this many bytes before its first frame, or sends as many spaces.
_NAME_BYTES = 12
_MAX_COPIERS = 4
# Fewer are copied sooner than a process is forked.
_FILES_TO_A_COPIER = 500


def read_name(host: socket.socket) -> str:
    """Empty for a kernel that is to have none."""
    return host.recv(_NAME_BYTES, socket.MSG_WAITALL).decode().strip()


def mount_overlay(baseline: str, upper: str, target: str) -> None:
    """What is changed goes to `upper`, which is empty."""
    os.mkdir(scratch := f"{upper}-overlay")
    options = f"lowerdir={baseline},upperdir={upper},workdir={scratch},userxattr"
    linux.mount("overlay", target, "overlay", linux.MS_NOSUID | linux.MS_NODEV, options)
    workspace.layers = workspace.Layers(baseline, upper)
    failures.explainers.append(_explain)


def _explain(error: OSError) -> str | None:
    return "Use shutil.move or mv for that" if error.errno == errno.EXDEV else None


def check_probe(target: str) -> None:
    """Raises unless the lower layer's folders can be replaced, which needs Linux 6.6 or newer."""
    folder = f"{target}/folder"
    with open(f"{folder}/file", "a") as file:
        file.write("changed")
    os.remove(f"{folder}/file")
    os.rmdir(folder)
    os.mkdir(folder)
    assert workspace.layers
    os.getxattr(f"{workspace.layers.upper}/folder", "user.overlay.opaque")


def copy_baseline(baseline: str, target: str, cpus: int = _MAX_COPIERS) -> None:
    """A file that cannot be copied is left out, and the runner finds it missing as it counts."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    files: list[str] = []
    folders = [""]
    with suppress(OSError):
        for folder in folders:
            with os.scandir(baseline + folder) as entries:
                for entry in entries:
                    name = f"{folder}/{entry.name}"
                    if entry.is_symlink():
                        os.symlink(os.readlink(entry.path), target + name)
                    elif entry.is_dir():
                        os.mkdir(target + name, 0o755)
                        folders.append(name)
                    else:
                        files.append(name)

    cores = min(cpus, len(os.sched_getaffinity(0)))
    count = min(_MAX_COPIERS, cores, len(files) // _FILES_TO_A_COPIER + 1)
    children = []
    for left in range(count, 1, -1):
        share = len(files) // left
        with suppress(BlockingIOError):
            if (pid := os.fork()) == 0:
                try:
                    _copy_files(files[:share], baseline, target)
                finally:
                    os._exit(0)
            children.append(pid)
            del files[:share]
    _copy_files(files, baseline, target)
    for pid in children:
        os.waitpid(pid, 0)


def _copy_files(names: list[str], baseline: str, target: str) -> None:
    for name in names:
        try:
            _copy_file(baseline + name, target + name)
        except OSError:
            with suppress(OSError):
                os.remove(target + name)
            return


def _copy_file(source: str, target: str) -> None:
    reader = os.open(source, os.O_RDONLY)
    try:
        status = os.fstat(reader)
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777)
        try:
            left = status.st_size
            while left and (sent := os.sendfile(writer, reader, None, left)):
                left -= sent
        finally:
            os.close(writer)
    finally:
        os.close(reader)
