"""Teaches pickle what a cell's variables hold and it cannot save: their functions and classes.

Stored snapshots name the functions of rebuild.py, so those keep their names and arguments.
"""

import functools
import gc
import io
import marshal
import sys
import types
from collections.abc import Callable
from importlib import import_module
from importlib.util import MAGIC_NUMBER
from pickle import PickleBuffer, Pickler, PicklingError
from typing import Any

from ..plain_forms import is_instance
from ..saved_tools import PythonTool
from ..tools import CreateTool, Tool
from . import rebuild
from .arrays import ArrayReducers

_Reducer = Callable[[Any], Any]

_HEAP_TYPE = 1 << 9
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_METHODS = (types.FunctionType, classmethod, staticmethod, property)
_TYPE_NAMES = {kind: name for name, kind in vars(types).items() if isinstance(kind, type)}
_TYPE_VARIABLE_OPTIONS = ("bound", "covariant", "contravariant")
_FUNCTION_FIELDS = ("__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")


class _Call:
    """Stands in a pickle for what this call will give."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._reduced = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class VariablePickler(Pickler):
    def __init__(
        self, file: Any, namespace: dict[str, Any], on_buffer: Callable[[PickleBuffer], None] | None
    ) -> None:
        super().__init__(file, protocol=5, buffer_callback=on_buffer)
        # The files that saved code was compiled from.
        self.sources: set[str] = set()
        self._namespace = namespace
        self._reducers: dict[type, _Reducer | None] = {}
        self._other_globals: dict[int, dict[str, Any]] = {}
        self._arrays = ArrayReducers(namespace)

    def dump_variable(self, name: str, value: object) -> None:
        is_globals = value is self._namespace
        self.dump(name)
        self.dump(_Call(vars, sys.modules["__main__"]) if is_globals else value)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind not in self._reducers:
            self._reducers[kind] = self._reducer_for(kind, value)
        reducer = self._reducers[kind]
        return reducer(value) if reducer else NotImplemented

    def _reducer_for(self, kind: type, sample: Any) -> _Reducer | None:
        if kind is types.FunctionType:
            return self._reduce_function
        if kind is types.CodeType:
            return self._reduce_code
        if kind in _BY_TYPE:
            return _BY_TYPE[kind]
        if issubclass(kind, type):
            return _reduce_class
        if issubclass(kind, types.ModuleType):
            return _reduce_module
        if is_instance(sample, "numpy", "memmap"):
            return _refuse_mapped_array
        if is_instance(sample, "requests", "Response"):
            return _refuse_unread_reply
        if reducer := self._arrays.reducer_for(sample):
            return reducer
        if is_instance(sample, "enum", "Enum"):
            return None if _is_importable(kind) else _reduce_member
        if issubclass(kind, BaseException):
            return _reduce_exception if _takes_own_arguments(kind) else None
        return _BY_NAME.get(f"{kind.__module__}.{kind.__name__}") or _singletons_of(kind)

    def _reduce_code(self, code: types.CodeType) -> Any:
        self.sources.add(code.co_filename)
        # Later formats depend on reference counts, so the same code would give other bytes.
        return rebuild.code, (MAGIC_NUMBER, marshal.dumps(code, 2))

    def _reduce_function(self, function: Any) -> Any:
        if function.__module__ == "codewright_guest.runner":
            return getattr, (sys.modules["__main__"], function.__name__)
        if _is_importable(function):
            return NotImplemented
        if {"registry", "dispatch", "__wrapped__"} <= vars(function).keys():
            return rebuild.single_dispatch, (dict(function.registry),)

        fields = {name: getattr(function, name) for name in _FUNCTION_FIELDS} | vars(function)
        # From 3.14 on, reading annotations would evaluate them.
        lazy = getattr(function, "__annotate__", None)
        fields |= {"__annotate__": lazy} if lazy else {"__annotations__": function.__annotations__}
        home = self._home_of(function)
        parts = (function.__code__, home, function.__name__, function.__closure__)
        return rebuild.function, parts, fields, None, None, rebuild.set_fields

    def _home_of(self, function: types.FunctionType) -> object:
        """Its module, or for one that `exec` made, the names that it was run with."""
        names = function.__globals__
        name = "__main__" if names is self._namespace else names.get("__name__", "")
        module = sys.modules.get(name)
        if getattr(module, "__dict__", None) is names:
            return module
        if id(names) not in self._other_globals:
            own = {key: value for key, value in names.items() if key != "__builtins__"}
            self._other_globals[id(names)] = own
        return self._other_globals[id(names)]


def _is_importable(value: Any) -> bool:
    module = getattr(value, "__module__", None)
    if not isinstance(module, str) or module == "__main__" or module.startswith("<"):
        return False
    found: object = sys.modules.get(module)
    for part in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is value


def _reduce_module(module: types.ModuleType) -> Any:
    if module.__name__.startswith("<") or sys.modules.get(module.__name__) is not module:
        raise PicklingError(f"the module {module.__name__} cannot be imported again")
    return import_module, (module.__name__,)


def _reduce_class(kind: Any) -> Any:
    if _is_importable(kind):
        return NotImplemented
    if kind in _TYPE_NAMES:
        return getattr, (types, _TYPE_NAMES[kind])
    if not kind.__flags__ & _HEAP_TYPE:
        return NotImplemented

    fields = {
        name: value
        for name, value in vars(kind).items()
        if name not in ("_abc_impl", "__slotnames__", "__dict__", "__weakref__")
        and not (type(value) is types.MemberDescriptorType and value.__objclass__ is kind)
    }
    body = {name: fields.pop(name) for name in ("__module__", "__slots__") if name in fields}
    body["__qualname__"] = kind.__qualname__
    # Methods first, as other fields may hold instances, which need them to be made.
    methods = {name: fields.pop(name) for name in list(fields) if type(fields[name]) in _METHODS}
    state = (_Call(rebuild.set_class_fields, kind, methods), fields)
    parts = (type(kind), kind.__name__, kind.__bases__, body)
    return rebuild.bare_class, parts, state, None, None, rebuild.finish_class


def _reduce_member(member: Any) -> Any:
    data_type = type(member)._member_type_
    has_data = data_type is not object and hasattr(data_type, "__getnewargs__")
    arguments = data_type.__getnewargs__(member) if has_data else ()
    parts = (type(member), data_type, arguments)
    return rebuild.instance, parts, dict(vars(member)), None, None, rebuild.update_vars


def _takes_own_arguments(kind: type[BaseException]) -> bool:
    """Loading would call such a class with `args`, which are not what it was called with."""
    is_plain = kind.__reduce__ is BaseException.__reduce__
    return is_plain and isinstance(kind.__init__, types.FunctionType)


def _reduce_exception(error: BaseException) -> Any:
    return rebuild.exception, (type(error), error.args), vars(error)


def _reduce_cell(cell: types.CellType) -> Any:
    try:
        fields = {"cell_contents": cell.cell_contents}
    except ValueError:
        fields = {}
    return rebuild.cell, (), fields, None, None, rebuild.set_fields


def _reduce_method(method: types.MethodType) -> Any:
    names = getattr(method.__func__, "__globals__", None)
    if names is not vars(sys.modules["__main__"]):
        return NotImplemented
    return types.MethodType, (method.__func__, method.__self__)


def _reduce_file(file: Any) -> Any:
    for name in ("stdin", "stdout", "stderr"):
        if file is getattr(sys, name):
            return getattr, (sys, name)
    if not file.closed:
        raise PicklingError("it is, or holds, an open file")
    # Every `with open(…) as file` leaves one behind.
    return rebuild.closed_file, (getattr(file, "name", ""), isinstance(file, io.TextIOWrapper))


def _reduce_cached(function: Any) -> Any:
    if _is_importable(function):
        return NotImplemented
    return rebuild.cached, (function.__wrapped__, function.cache_parameters())


def _reduce_type_variable(variable: Any) -> Any:
    home = sys.modules.get(variable.__module__)
    if variable.__module__ != "__main__" and getattr(home, variable.__name__, None) is variable:
        return NotImplemented
    options = {name: getattr(variable, f"__{name}__") for name in _TYPE_VARIABLE_OPTIONS}
    kind: Any = type(variable)
    maker = functools.partial(kind, **options)
    return maker, (variable.__name__, *getattr(variable, "__constraints__", ()))


def _refuse_unread_reply(reply: Any) -> Any:
    """Pickling it would read its body, and the cell's own copy would then have none."""
    if reply.raw is not None and not reply._content_consumed:
        raise PicklingError("it is, or holds, a reply that is still being read")
    return NotImplemented


def _refuse_mapped_array(_array: object) -> Any:
    raise PicklingError("it is, or holds, an array that is mapped to a file")


def _singletons_of(kind: type) -> _Reducer | None:
    """Such as `dataclasses.MISSING`, `os.environ`, and the generator behind `random.shuffle`."""
    name = str(kind.__module__)
    is_shared = name.partition(".")[0] in sys.stdlib_module_names or name == "numpy.random.mtrand"
    module = sys.modules.get(name)
    if not is_shared or not module or name == "builtins":
        return None
    names = {id(value): key for key, value in list(vars(module).items()) if type(value) is kind}
    if not names:
        return None
    return lambda value: (
        (getattr, (module, names[id(value)])) if id(value) in names else NotImplemented
    )


_BY_TYPE: dict[type, _Reducer] = {
    types.CellType: _reduce_cell,
    types.MethodType: _reduce_method,
    types.MappingProxyType: lambda proxy: (types.MappingProxyType, (dict(proxy),)),
    property: lambda each: (property, (each.fget, each.fset, each.fdel, each.__doc__)),
    classmethod: lambda method: (classmethod, (method.__func__,)),
    staticmethod: lambda method: (staticmethod, (method.__func__,)),
    functools.cached_property: lambda each: (type(each), (each.func,), {"attrname": each.attrname}),
    type(functools.cache(len)): _reduce_cached,
    Tool: lambda tool: (rebuild.tool, (tool.__name__, None)),
    CreateTool: lambda tool: (rebuild.tool, (tool.__name__, None)),
    PythonTool: lambda tool: (rebuild.tool, (tool.__name__, tool.version)),
    **dict.fromkeys(_FILES, _reduce_file),
    type({}.keys()): lambda view: (dict.keys, (gc.get_referents(view)[0],)),
    type({}.values()): lambda view: (dict.values, (gc.get_referents(view)[0],)),
    type({}.items()): lambda view: (dict.items, (gc.get_referents(view)[0],)),
}

# For the types of modules that may not be loaded.
_BY_NAME: dict[str, _Reducer] = {
    "typing.TypeVar": _reduce_type_variable,
    "typing.ParamSpec": _reduce_type_variable,
    "typing.NewType": lambda kind: (type(kind), (kind.__name__, kind.__supertype__)),
    # From 3.14 on, a class's annotations hold all of its fields, even these, which they never use.
    "_abc._abc_data": lambda _data: (type(None), ()),
    "builtins.getset_descriptor": lambda _field: (type(None), ()),
}
