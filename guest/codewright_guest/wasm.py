"""The runner on WebAssembly. Importing this prepares the image that every kernel starts from."""

import asyncio
import gc
import importlib
import math
import select
import selectors
import sys
import time
import warnings
from types import ModuleType
from typing import Any

from . import event_loop, libraries, wasm_packages, workspace  # noqa: F401
from .channel import Channel
from .network import clients  # noqa: F401
from .open_files import OpenFiles
from .runner import Runner
from .state import salvage, snapshot  # noqa: F401
from .toolsmith import facts, keeping, trials  # noqa: F401

# These are set up by src/backends/wasm/realm.
_CHANNEL_DESCRIPTOR = 3
_WORKING_FOLDER = "/work"

# The standard library ships as source, so a module in the image saves compiling it in a cell.
_PRELOADED = """
    base64 bisect calendar collections copy csv dataclasses datetime decimal difflib encodings.cp437
    encodings.cp1252 encodings.latin_1 encodings.utf_8_sig enum fractions glob hashlib heapq json
    pathlib pickle pprint random re shutil statistics string tempfile textwrap typing zoneinfo
    _colorize _strptime
"""


class _EventLoop(asyncio.SelectorEventLoop):
    """With no threads or signals, nothing has to wake the loop through a socket."""

    def __init__(self, selector: selectors.BaseSelector | None = None) -> None:
        super().__init__(selector or selectors.PollSelector())

    def _make_self_pipe(self) -> None: ...

    def _close_self_pipe(self) -> None: ...

    def _write_to_self(self) -> None: ...

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        """Behind `asyncio.to_thread`. With no threads, the function runs here and now."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future


def _sleep(seconds: float, /) -> None:
    """Delays execution for a number of seconds."""
    # Emscripten's own sleep spins. Its `poll` is replaced by one that blocks.
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        select.poll().poll(math.ceil(min(left, 3600) * 1000))


def _fit_threadpoolctl(module: Any) -> None:
    """It would ask Pyodide's bridge for the libraries that have threads, and warn. None has any."""
    module.ThreadpoolController._find_libraries_pyodide = lambda self: None


def _prepare_image() -> None:
    workspace.marks = workspace.Marks.TREE
    vars(time)["sleep"] = _sleep
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        vars(asyncio)["SelectorEventLoop"] = _EventLoop
        type(asyncio.get_event_loop_policy())._loop_factory = _EventLoop  # type: ignore[attr-defined]

    # Pyodide's bridge keeps state outside the heap, which a restore would leave behind.
    for name in ("pyodide", "_pyodide_core"):
        sys.modules[name] = None  # type: ignore[assignment]

    # urllib3 would send its requests through that bridge. With http.client they reach the host.
    fetch = sys.modules["urllib3.contrib.emscripten"] = ModuleType("urllib3.contrib.emscripten")
    vars(fetch)["inject_into_urllib3"] = lambda: None
    libraries.when_imported("threadpoolctl", _fit_threadpoolctl)

    for name in _PRELOADED.split():
        importlib.import_module(name)
    sys.path.remove("/lib/codewright")
    gc.collect()
    gc.freeze()


def _survey_files() -> bool:
    """Notes how the open files stand as a cell ends, which is how the next checkpoint has them."""
    global _open_files
    _open_files = OpenFiles(range(_CHANNEL_DESCRIPTOR + 1), _runner.flusher)
    # A cell may load one of a package's shared libraries, which would outlive a restore.
    return _open_files.could_spoil_undo or any(
        path.startswith(wasm_packages.FOLDER) for path in map(str, sys.path)
    )


_open_files: OpenFiles | None = None
_channel = Channel(_CHANNEL_DESCRIPTOR, _CHANNEL_DESCRIPTOR)
_runner = Runner(_channel, _WORKING_FOLDER, "/tmp", _survey_files)
_prepare_image()


def serve_one() -> None:
    """Returns after each request, so that the heap can be saved with no Python frame alive."""
    wasm_packages.wake()
    _runner.serve(*_channel.next_request())


def check_restored() -> None:
    """Raises if the cell that was just undone changed a file under those who had it open."""
    if _open_files and not _open_files.put_back():
        raise OSError("an open file has changed")
