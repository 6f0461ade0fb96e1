"""What a pickle of variables calls as it is loaded. Stored snapshots name these functions."""

import functools
import marshal
import os
import types
from abc import ABCMeta
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import MAGIC_NUMBER
from typing import Any

# The runner's, while it loads.
find_tool: Callable[[str, int | None], object] | None = None

_IMMUTABLE_TYPE = 1 << 8

_open = open


def code(magic: bytes, data: bytes) -> Any:
    if magic != MAGIC_NUMBER:
        raise ValueError("its code was compiled by another version of Python")
    return marshal.loads(data)


def function(compiled: types.CodeType, home: Any, name: str, closure: Any) -> types.FunctionType:
    names = home if isinstance(home, dict) else vars(home)
    return types.FunctionType(compiled, names, name, None, closure)


def cell() -> types.CellType:
    return types.CellType()


def set_fields(target: object, fields: dict[str, object]) -> None:
    for name, value in fields.items():
        setattr(target, name, value)


def update_vars(target: object, fields: dict[str, object]) -> None:
    vars(target).update(fields)


def bare_class(meta: Any, name: str, bases: tuple[type, ...], body: dict[str, object]) -> Any:
    """Runs none of the code that made the class at first. What that did is among its fields."""
    with _without_subclass_hooks(bases):
        return (ABCMeta if issubclass(meta, ABCMeta) else type).__new__(meta, name, bases, body)


def set_class_fields(kind: type, fields: dict[str, object]) -> None:
    for name, value in fields.items():
        type.__setattr__(kind, name, value)


def finish_class(kind: type, state: tuple[None, dict[str, object]]) -> None:
    set_class_fields(kind, state[1])


@contextmanager
def _without_subclass_hooks(bases: tuple[type, ...]) -> Iterator[None]:
    name = "__init_subclass__"
    ancestors = {ancestor for base in bases for ancestor in base.__mro__}
    hooks = {
        each: vars(each)[name]
        for each in ancestors
        if name in vars(each) and not each.__flags__ & _IMMUTABLE_TYPE
    }
    for ancestor in hooks:
        type.__setattr__(ancestor, name, classmethod(lambda _kind: None))
    try:
        yield
    finally:
        for ancestor, hook in hooks.items():
            type.__setattr__(ancestor, name, hook)


def instance(kind: type, data_type: Any, arguments: tuple[object, ...]) -> Any:
    return data_type.__new__(kind, *arguments)


def exception(kind: type[BaseException], arguments: tuple[object, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    return error


def cached(wrapped: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(wrapped)


def single_dispatch(registry: dict[type, Any]) -> Any:
    dispatcher = functools.singledispatch(registry[object])
    for kind, implementation in registry.items():
        dispatcher.register(kind, implementation)
    return dispatcher


def closed_file(name: object, is_text: bool) -> Any:
    with _open(os.devnull, "r" if is_text else "rb") as file:
        binary: Any = getattr(file, "buffer", file)
        binary.raw.name = name
    return file


def view(owner: Any, shape: Any, dtype: Any, offset: int, strides: Any, is_writable: bool) -> Any:
    array = import_module("numpy").ndarray(shape, dtype, owner, offset, strides)
    if not is_writable:
        array.flags.writeable = False
    return array


def fill_table(table: Any, saved: tuple[object, list[list[Any] | None]]) -> None:
    """Tells pandas which tables share memory, so that it copies before it writes to one."""
    state, groups = saved
    table.__setstate__(state)
    for block, group in zip(table._mgr.blocks, groups, strict=True):
        if group:
            block.refs = group[0]
            block.refs.add_reference(block)
        elif group is not None:
            group.append(block.refs)


def tool(name: str, version: int | None) -> object:
    return find_tool and find_tool(name, version)


# Each changes its first argument, which is of no use if the call cannot be made.
SETTERS = (set_fields, update_vars, set_class_fields, finish_class, fill_table)
