"""A value's plain text as Jupyter lays it out: a container that is too wide has an item a line."""

import collections
import types
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

_WIDTH = 79
_MAX_ITEMS = 1000
_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    dict: ("{", "}"),
    set: ("{", "}"),
    frozenset: ("frozenset({", "})"),
}


class _Group(NamedTuple):
    opener: str
    # Each has a label before it, such as a key and its colon.
    items: list[tuple[str, "_Group | str"]]
    closer: str
    flat: str


def pretty(value: object) -> str:
    return _lay_out(_outline(value, ()), indent=0, column=0, trailing=0)


def _lay_out(part: _Group | str, *, indent: int, column: int, trailing: int) -> str:
    """`trailing` counts the characters that must follow it on its last line."""
    if isinstance(part, str):
        return ("\n" + " " * indent).join(part.splitlines())
    if column + len(part.flat) + trailing <= _WIDTH and "\n" not in part.flat:
        return part.flat

    indent, column = indent + len(part.opener), column + len(part.opener)
    lines = []
    for number, (label, item) in enumerate(part.items, 1):
        after = len(part.closer) + trailing if number == len(part.items) else 1
        lines.append(
            label + _lay_out(item, indent=indent, column=column + len(label), trailing=after)
        )
        column = indent
    return part.opener + (",\n" + " " * indent).join(lines) + part.closer


def _flat(part: _Group | str) -> str:
    return part if isinstance(part, str) else part.flat


def _outline(value: Any, within: tuple[int, ...]) -> _Group | str:
    def group(opener: str, labelled: Iterable[tuple[str, object]], closer: str) -> _Group | str:
        if id(value) in within:
            return f"{opener}...{closer}"
        inner = (*within, id(value))
        rest = iter(labelled)
        items = [(label, _outline(item, inner)) for label, item in islice(rest, _MAX_ITEMS)]
        items += [("", "...") for _ in islice(rest, 1)]
        flat = ", ".join(label + _flat(item) for label, item in items)
        return _Group(opener, items, closer, opener + flat + closer)

    # The class that decides how it is written, which for a plain subclass is its parent.
    kind = next(k for k in type(value).__mro__ if vars(k).keys() & {"__repr__", "_repr_pretty_"})
    if kind in _BRACKETS and value:
        opener, closer = _BRACKETS[kind]
        if kind is dict:
            keyed = ((f"{_flat(_outline(key, ()))}: ", item) for key, item in value.items())
            return group(opener, keyed, closer)
        items = _in_order(value) if kind in (set, frozenset) else value
        comma = "," if kind is tuple and len(value) == 1 else ""
        return group(opener, (("", item) for item in items), comma + closer)
    if (arguments := _arguments_of(value, kind)) is not None:
        return group(f"{type(value).__name__}(", arguments, ")")
    return _text_of(value, kind)


def _in_order(items: Any) -> Iterable[object]:
    if len(items) >= _MAX_ITEMS:
        return islice(items, _MAX_ITEMS + 1)
    try:
        return sorted(items)
    except Exception:
        return sorted(items, key=str)


def _arguments_of(value: Any, kind: type) -> list[tuple[str, object]] | None:
    """For the containers that are written as a call."""
    if kind is collections.defaultdict:
        return [("", value.default_factory), ("", dict(value))]
    if kind is collections.Counter:
        return [("", dict(value.most_common()))] if value else []
    if kind is collections.OrderedDict:
        return [("", list(value.items()))] if value else []
    if kind is collections.deque:
        return [("", list(value)), *([] if value.maxlen is None else [("maxlen=", value.maxlen)])]
    return None


def _text_of(value: Any, kind: type) -> str:
    if "_repr_pretty_" in vars(kind):
        # That method is written against IPython's own printer.
        with suppress(ImportError):
            from IPython.lib import pretty as printer  # type: ignore[import-not-found]

            return str(printer.pretty(value))
    if kind is type:
        return _full_name(value)
    if kind is object:
        return f"<{_full_name(type(value))} at {id(value):#x}>"
    if kind in (types.FunctionType, types.BuiltinFunctionType):
        from inspect import signature

        parameters = ""
        with suppress(ValueError):
            parameters = str(signature(value))
        return f"<function {_full_name(value)}{parameters}>"
    return repr(value)


def _full_name(named: Any) -> str:
    module = "" if named.__module__ in (None, "builtins") else f"{named.__module__}."
    return f"{module}{named.__qualname__}"
