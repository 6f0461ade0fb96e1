"""The standard streams, which a cell may close or replace."""

import sys
from contextlib import suppress
from io import FileIO, TextIOWrapper

_OUTPUTS = (("stdout", 1), ("stderr", 2))


def open_streams(*, only_if_closed: bool) -> None:
    """Output is unbuffered, so what a cell printed is out even if the cell is stopped."""
    for name, descriptor in _OUTPUTS:
        if not only_if_closed or _is_closed(name):
            with suppress(OSError):
                _install(name, FileIO(descriptor, "w", closefd=False))
    if not only_if_closed or _is_closed("stdin"):
        with suppress(OSError):
            _install("stdin", FileIO(0, closefd=False))


def flush_streams() -> None:
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
        with suppress(Exception):
            getattr(sys, name).flush()


def _is_closed(name: str) -> bool:
    try:
        return bool(getattr(sys, name).closed)
    except ValueError:  # Its buffer was detached.
        return True
    except AttributeError:
        return getattr(sys, name, None) is None


def _install(name: str, file: FileIO) -> None:
    stream = TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True)
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)
