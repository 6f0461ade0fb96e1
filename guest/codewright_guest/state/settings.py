"""What cells change in the interpreter that is in no variable."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from io import BytesIO
from pickle import loads
from typing import Any

from ..channel import Message
from .chunks import Sink, Source
from .reducers import VariablePickler


def _pandas_options(pandas: Any) -> dict[str, object]:
    config = pandas._config.config
    values = {key: config._get_root(key) for key in config._registered_options}
    now = {key: group[name] for key, (group, name) in values.items()}
    return {
        key: value for key, value in now.items() if value != config._registered_options[key].defval
    }


def _changed_rc_params(matplotlib: Any) -> dict[str, object]:
    now = dict.items(matplotlib.rcParams)
    first = dict(dict.items(matplotlib.rcParamsOrig))
    return {key: value for key, value in now if key != "backend" and value != first.get(key)}


def _set_warning_filters(module: Any, filters: list[Any]) -> None:
    module.resetwarnings()
    module.filters[:] = filters


# How to read each and to write it, by the module that it is kept in, if that is loaded.
_SETTINGS: dict[str, tuple[Callable[[Any], object], Callable[[Any, Any], object]]] = {
    "random": (lambda random: random.getstate(), lambda random, old: random.setstate(old)),
    "numpy.random": (lambda random: random.get_state(), lambda random, old: random.set_state(old)),
    "numpy": (
        lambda numpy: numpy.get_printoptions(),
        lambda numpy, old: numpy.set_printoptions(**old),
    ),
    "pandas": (
        _pandas_options,
        lambda pandas, old: [pandas.set_option(*each) for each in old.items()],
    ),
    "matplotlib": (_changed_rc_params, lambda matplotlib, old: matplotlib.rcParams.update(old)),
    "decimal": (lambda decimal: decimal.getcontext(), lambda decimal, old: decimal.setcontext(old)),
    "sys": (lambda sys: sys.getrecursionlimit(), lambda sys, old: sys.setrecursionlimit(old)),
    "warnings": (lambda warnings: warnings.filters, _set_warning_filters),
}


def save_library_settings(sink: Sink, namespace: dict[str, Any]) -> list[Message]:
    parts = []
    for name, (read, _write) in _SETTINGS.items():
        # A user's own module may have the name, and another version of a library other insides.
        with suppress(Exception):
            value, file = read(sys.modules[name]), BytesIO()
            # An option may be a cell's function, as `float_format` often is.
            VariablePickler(file, namespace, None).dump(value)
            parts.append({"setting": name, "hashes": sink.put(file.getvalue(), is_text=True)})
    return parts


def load_library_settings(parts: list[Message], source: Source) -> None:
    for part in parts:
        if (name := part.get("setting")) in _SETTINGS:
            (_read, write), data = _SETTINGS[name], source.read(part["hashes"])
            with suppress(Exception):
                write(import_module(name), loads(data))


def save_changes(environment: dict[str, str], paths: list[str]) -> Message:
    """How the process now differs from one that began with these."""
    names = sorted({*environment, *os.environ})
    changed = [name for name in names if os.environ.get(name) != environment.get(name)]
    mask = os.umask(0o022)
    os.umask(mask)
    folder = None
    with suppress(OSError):
        folder = os.getcwd()
    return {
        "environment": {name: os.environ.get(name) for name in changed},
        "addedPaths": [(at, str(path)) for at, path in enumerate(sys.path) if path not in paths],
        "removedPaths": [path for path in paths if path not in sys.path],
        "folder": folder,
        "umask": mask,
    }


def load_changes(saved: Message, relocate: Callable[[str], str]) -> None:
    for name, value in saved["environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in saved["environment"] and hasattr(time, "tzset"):
        time.tzset()

    removed = {relocate(path) for path in saved["removedPaths"]}
    sys.path[:] = [path for path in sys.path if path not in removed]
    for index, path in saved["addedPaths"]:
        sys.path.insert(index, relocate(path))
    os.umask(saved["umask"])
    # A stopped cell may have deleted it.
    with suppress(OSError):
        os.chdir(relocate(saved["folder"] or "."))
