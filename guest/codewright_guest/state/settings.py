"""What cells change in the interpreter that is in no variable."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from io import BytesIO
from pickle import loads
from typing import Any, NamedTuple

from ..channel import Message
from .chunks import Sink, Source
from .reducers import VariablePickler


class _Setting(NamedTuple):
    read: Callable[[Any], object]
    write: Callable[[Any, Any], object]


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


# By the module that each is kept in. One that is not loaded has nothing to save.
_SETTINGS = {
    "random": _Setting(
        lambda module: module.getstate(), lambda module, state: module.setstate(state)
    ),
    "numpy.random": _Setting(
        lambda module: module.get_state(), lambda module, state: module.set_state(state)
    ),
    "numpy": _Setting(
        lambda module: module.get_printoptions(),
        lambda module, options: module.set_printoptions(**options),
    ),
    "pandas": _Setting(
        _pandas_options,
        lambda module, options: [module.set_option(*each) for each in options.items()],
    ),
    "matplotlib": _Setting(
        _changed_rc_params, lambda module, params: module.rcParams.update(params)
    ),
    "decimal": _Setting(
        lambda module: module.getcontext(), lambda module, context: module.setcontext(context)
    ),
    "sys": _Setting(
        lambda module: module.getrecursionlimit(),
        lambda module, limit: module.setrecursionlimit(limit),
    ),
    "warnings": _Setting(lambda module: module.filters, _set_warning_filters),
}


def save_library_settings(sink: Sink, namespace: dict[str, Any]) -> list[Message]:
    parts = []
    for name, setting in _SETTINGS.items():
        # A user's own module may have the name, and another version of a library other insides.
        with suppress(Exception):
            value, file = setting.read(sys.modules[name]), BytesIO()
            # An option may be a cell's function, as `float_format` often is.
            VariablePickler(file, namespace, None).dump(value)
            parts.append({"setting": name, "hashes": sink.put(file.getvalue(), is_text=True)})
    return parts


def load_library_settings(parts: list[Message], source: Source) -> None:
    for part in parts:
        if (name := part.get("setting")) in _SETTINGS:
            data = source.read(part["hashes"])
            with suppress(Exception):
                _SETTINGS[name].write(import_module(name), loads(data))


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
