"""Imports packages for an image, on WebAssembly. src/backends/wasm/realm/image.ts calls the steps.

Each step takes a string, and says whether what it has left may be shared by every kernel.
"""

import gc
import json
import os
import random
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from . import libraries
from .cells import open_streams
from .environment import set_environment

# This is set up by src/backends/wasm/realm.
FOLDER = "/lib/packages"

_WRITABLE_FOLDERS = ("/work", "/tmp")

# What the imports wrote, as paths with their bytes. A folder has none.
_written: list[tuple[Path, bytes | None]] = []
_added_paths: list[str] = []
_is_asleep = True


def begin(settings: str) -> bool:
    open_streams(only_if_closed=False)
    count = len(sys.path)
    set_environment(json.loads(settings), "/tmp")
    _added_paths.extend(sys.path[: len(sys.path) - count])

    states = _generator_states()
    libraries.add_paths([FOLDER])
    return _is_fit(states)


def load_generators(_: str) -> bool:
    """These take entropy as they load, and may, since each kernel gives them its own."""
    import multiprocessing.process  # noqa: F401

    tempfile.gettempdir()
    vars(tempfile)["_name_sequence"] = None
    if os.path.isdir(f"{FOLDER}/numpy"):
        libraries.preload("numpy.random")
    return True


def load(name: str) -> bool:
    states = _generator_states()
    if not libraries.preload(name):
        raise ImportError(name)
    return _is_fit(states)


def finish(_: str) -> bool:
    _written.extend((path, None if path.is_dir() else path.read_bytes()) for path in _list_files())
    # The runner adds these again, and a cell may yet choose another temporary folder.
    for path in _added_paths:
        with suppress(ValueError):
            sys.path.remove(path)
    tempfile.tempdir = None

    gc.collect()
    gc.freeze()
    return True


def wake() -> None:
    """Finishes loading an image, before any package that is not in it is imported."""
    global _is_asleep
    if not _is_asleep:
        return
    _is_asleep = False
    libraries.reseed(None)
    if processes := sys.modules.get("multiprocessing.process"):
        processes.current_process().authkey = os.urandom(32)

    # After an undo the files are still there, and a cell may have put anything in their way.
    for path, content in _written:
        with suppress(OSError):
            if content is None:
                path.mkdir()
            else:
                with path.open("xb") as file:
                    file.write(content)


def _list_files() -> list[Path]:
    """A folder comes before what it holds."""
    return sorted(path for folder in _WRITABLE_FOLDERS for path in Path(folder).rglob("*"))


def _generator_states() -> list[object]:
    states: list[object] = [random.getstate()]
    if numpy_random := sys.modules.get("numpy.random"):
        with suppress(AttributeError):
            _, keys, *position = numpy_random.get_state()
            states += [keys.tobytes(), position]
    return states


def _is_fit(states: list[object]) -> bool:
    """A number drawn at import, such as a token, would be the same in every kernel."""
    # A file that is only waiting to be collected does not count as open.
    gc.collect()
    has_drawn = _generator_states()[: len(states)] != states
    return not has_drawn and not any(path.is_symlink() for path in _list_files())
