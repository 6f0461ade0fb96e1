"""A workspace as an overlay, in which a kernel has a baseline's files with no copy made."""

import errno
import os

from .. import failures, workspace
from . import linux

# Where src/backends/native/bubblewrap.ts puts them.
_BASELINES = "/opt/workspace"
# The host names a baseline with this many bytes, before its first frame.
NAME_BYTES = 12


def mount_overlay(baseline: str, upper: str, target: str) -> None:
    """What is changed goes to `upper`, which is empty."""
    layers = workspace.Layers(f"{_BASELINES}/{baseline}", upper)
    os.mkdir(scratch := f"{upper}-overlay")
    options = f"lowerdir={layers.lower},upperdir={upper},workdir={scratch},userxattr"
    linux.mount("overlay", target, "overlay", linux.MS_NOSUID | linux.MS_NODEV, options)
    workspace.layers = layers
    failures.meanings[errno.EXDEV] = "Use shutil.move or mv for that"


def check_probe(target: str) -> None:
    """Raises unless the lower layer's files can be changed, which needs Linux 6.6 or newer."""
    folder = f"{target}/folder"
    with open(f"{folder}/file", "a") as file:
        file.write("changed")
    os.remove(f"{folder}/file")
    os.rmdir(folder)
    os.mkdir(folder)
    assert workspace.layers
    os.getxattr(f"{workspace.layers.upper}/folder", "user.overlay.opaque")
