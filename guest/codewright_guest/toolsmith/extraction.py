"""A function from the cells, with all that it uses, as the source of a module of its own."""

import ast
import linecache
import re
import sys
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

from ..calls import ToolError
from .names import Names, bound_by
from .outline import Function
from .samples import unwrapped
from .sources import MODULES, UnwritableError, Writer

_MAX_CONSTANT_CHARS = 50_000


def is_from_a_cell(value: object) -> bool:
    """Whether it is a function that a cell defined, perhaps under decorators such as `cache`."""
    if type(value) is not FunctionType and type(value).__name__ != "_lru_cache_wrapper":
        return False
    inner = unwrapped(value)
    return type(inner) is FunctionType and inner.__code__.co_filename.startswith("<cell ")


class Extraction:
    """`is_bare` leaves out docstrings and hints, so that two that work alike are equal."""

    def __init__(self, function: Any, namespace: Any, given: Any, *, is_bare: bool = False) -> None:
        """`given` are the kernel's tools by name, which a saved one has too."""
        self.imports: dict[str, str] = {}
        self._namespace: dict[str, Any] = namespace
        self._given: dict[str, Any] = given
        self._is_bare = is_bare
        self._writer = Writer(_MAX_CONSTANT_CHARS, self._name_for)
        self._parts: list[str] = []
        self.definition, lines = _definition_of(function)
        self._taken = {self.definition.name}
        self._add(self.definition, lines)

    @property
    def source(self) -> str:
        return "\n\n\n".join(filter(None, ["\n".join(sorted(self.imports)), *self._parts])) + "\n"

    def _add(self, statement: ast.stmt, lines: list[str]) -> None:
        """After all that it uses."""
        if self._is_bare:
            statement = _bare(deepcopy(statement))
        for use in Names(ast.Module([statement], [])).references:
            self._take(*use["name"].split("."))
        first = min(each.lineno for each in [statement, *getattr(statement, "decorator_list", ())])
        is_as_written = (
            not self._is_bare
            and isinstance(statement, Function | ast.ClassDef)
            and not statement.col_offset
        )
        text = (
            "".join(lines[first - 1 : statement.end_lineno])
            if is_as_written
            else ast.unparse(statement)
        )
        self._parts.append(text.rstrip())

    def _take(self, name: str, *attributes: str) -> None:
        if name not in self._namespace or name == "final_answer":
            return
        value = self._namespace[name]
        if isinstance(value, ModuleType):
            self._import_module(name, value, attributes)
        elif name not in self._taken and self._given.get(name) is not value:
            self._taken.add(name)
            self._define(name, value)

    def _import_module(self, name: str, module: ModuleType, attributes: tuple[str, ...]) -> None:
        path = module.__name__
        # `xml.etree.ElementTree.parse` needs more than `import xml`.
        for attribute in attributes if name == path else ():
            if f"{path}.{attribute}" not in sys.modules:
                break
            path += f".{attribute}"
        self._import(f"import {path}" + ("" if name == module.__name__ else f" as {name}"), path)

    def _import(self, line: str, module: str) -> None:
        self.imports[line] = module.partition(".")[0]

    def _name_for(self, name: str) -> str:
        """What a constant calls a module, or a class of a cell's."""
        if name not in MODULES:
            self._take(name)
            return name
        is_free = self._namespace.get(name, sys.modules[name]) is sys.modules[name]
        self._import_module(name if is_free else f"_{name}", sys.modules[name], ())
        return name if is_free else f"_{name}"

    def _define(self, name: str, value: Any) -> None:
        if is_from_a_cell(value) and value.__name__ == name:
            return self._add(*_definition_of(value))
        try:
            return self._parts.append(f"{name} = {self._writer.write(value)}")
        except UnwritableError as error:
            reason = str(error)

        if found := _origin_of(name, value):
            module, own = found
            return self._import(
                f"from {module} import {own}" + (f" as {name}" if own != name else ""), module
            )
        # Data may have changed since it was assigned. A class, a lambda or a logger has not.
        is_fixed = callable(value) or type(value).__module__ in ("typing", "types", "logging")
        binding = _last_binding_of(name)
        if binding and (is_fixed or _is_as_assigned(value, getattr(binding[0], "value", None))):
            return self._add(*binding)
        advice = "Define it again" if is_fixed else "Make it a parameter"
        raise ToolError(
            f"the function uses `{name}`, which cannot be saved with it, as {reason}. {advice}"
        )


@lru_cache(maxsize=64)
def _parse(source: str) -> ast.Module:
    return ast.parse(source)


def _definition_of(function: Any) -> tuple[ast.FunctionDef, list[str]]:
    inner = unwrapped(function)
    code, lines = inner.__code__, linecache.getlines(inner.__code__.co_filename)
    for node in ast.walk(_parse("".join(lines))) if inner.__qualname__ == code.co_name else ():
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if first == code.co_firstlineno:
                return node, lines
    raise ToolError(
        f"{inner.__qualname__} must be made by a plain `def` at the top level of a cell"
    )


def _last_binding_of(name: str) -> tuple[ast.stmt, list[str]] | None:
    cells = [each for each in linecache.cache if each.startswith("<cell ")]
    for cell in sorted(cells, key=lambda each: -int(each[6:-1])):
        lines = linecache.getlines(cell)
        with suppress(SyntaxError, ValueError):
            for node in reversed(_parse("".join(lines)).body):
                is_plain = not isinstance(node, ast.For | ast.While | ast.If | ast.With | ast.Try)
                if is_plain and name in bound_by([node]):
                    return node, lines
    return None


def _is_as_assigned(value: Any, node: ast.expr | None) -> bool:
    """Whether what has no written form, such as `{"sum": float}`, still fits its source."""
    match node:
        case ast.Constant(constant):
            return type(value) is type(constant) and value == constant
        case ast.Dict(keys, values) if type(value) is dict and len(value) == len(keys):
            return all(map(_is_as_assigned, [*value, *value.values()], [*keys, *values]))
        case ast.List(items) | ast.Tuple(items) if type(value) in (list, tuple):
            return len(value) == len(items) and all(map(_is_as_assigned, value, items))
        case ast.Lambda() | ast.Name() | ast.Attribute():
            return callable(value)
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            # What is hashed by its value, as a `Font(bold=True)` is, is not meant to change.
            kind = type(value)
            is_frozen = getattr(kind, "__hash__", None) not in (None, object.__hash__)
            return kind is re.Pattern or (is_frozen and name == kind.__name__)
    return False


def _origin_of(name: str, value: object) -> tuple[str, str] | None:
    """The module that it can be imported from, the most public first, and its name there."""
    home = str(getattr(value, "__module__", None) or type(value).__module__)
    parts = home.lstrip("_").split(".")
    for module in [*(".".join(parts[: count + 1]) for count in range(len(parts))), home]:
        for own in (name, str(getattr(value, "__name__", name))):
            if (
                module not in ("__main__", "main__")
                and getattr(sys.modules.get(module), own, None) is value
            ):
                return module, own
    return None


def _bare(statement: ast.stmt) -> ast.stmt:
    for node in ast.walk(statement):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, Function):
            node.returns = None
            node.body = node.body[ast.get_docstring(node) is not None :] or [ast.Pass()]
    return statement
