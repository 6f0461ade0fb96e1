"""The names that `from module import *` binds."""

from importlib import import_module

# Importing these does nothing else, so they may be asked. Any other could run a stranger's code.
_QUIET_MODULES = (
    *("bisect", "cmath", "codecs", "collections", "datetime", "decimal", "fractions", "functools"),
    *("heapq", "io", "itertools", "json", "math", "operator", "random", "re", "statistics"),
    *("string", "textwrap", "typing"),
)


def names_starred_from(module: str | None) -> list[str] | None:
    """None if there is no telling."""
    if module not in _QUIET_MODULES:
        return None
    names = vars(import_module(module))
    return [*names.get("__all__", (name for name in names if not name.startswith("_")))]
