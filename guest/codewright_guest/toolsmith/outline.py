"""Which of a module's functions is the tool, which only try it out, and what each takes."""

import ast
import builtins
import re
from collections.abc import Iterable

from ..channel import Message
from .names import bound_by

Function = ast.FunctionDef | ast.AsyncFunctionDef

_DRIVER = re.compile(r"_?(tests?(_.*)?|run_tests?|main|demo|example)")
_CHECKER = re.compile(r"(assert|check|expect|test|verify)(_.*)?")

_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "None": "null",
    **dict.fromkeys(("list", "List", "Sequence"), "array"),
    **dict.fromkeys(("dict", "Dict", "Mapping"), "object"),
}


def tool_of(tree: ast.Module, name: str | None) -> Function | None:
    """With no name, the last public function that no other uses. Asserts or a docstring win."""
    functions = [node for node in tree.body if isinstance(node, Function)]
    if name:
        return next((each for each in reversed(functions) if each.name == name), None)

    public = [each for each in functions if not each.name.startswith("_")]
    candidates = [each for each in public if not (is_driver(each) or _is_checker(each))] or public
    used = {name for each in candidates for name in reached_from(each, tree) - {each.name}}
    roots = [each for each in candidates if each.name not in used] or candidates
    tried = names_in(node for node in tree.body if node not in candidates and has_check(node))

    def rank(node: Function) -> tuple[bool, bool, int]:
        return node.name in tried, bool(ast.get_docstring(node)), node.lineno

    return max(roots, key=rank, default=None)


def helpers_among(functions: list[Function]) -> set[str]:
    """The names of those that another of them uses."""
    used = {name for each in functions for name in _free_names(each) - {each.name}}
    return used & {each.name for each in functions}


def is_driver(node: Function) -> bool:
    """Whether it is a test or a demonstration, going by its name and parameters."""
    is_fed = not node.args.args or "parametrize" in "".join(map(ast.unparse, node.decorator_list))
    return is_fed and bool(_DRIVER.fullmatch(node.name))


def reached_from(start: ast.stmt, tree: ast.Module) -> set[str]:
    """The names that it uses, itself or through the module's other definitions."""
    definitions = [
        (names_bound_by(node), node)
        for node in tree.body
        if isinstance(node, Function | ast.ClassDef | ast.Assign | ast.AnnAssign)
    ]
    reached: set[str] = set()
    found = _free_names(start)
    while found:
        reached |= found
        users = [node for bound, node in definitions if bound & found]
        found = {name for node in users for name in _free_names(node)} - reached
    return reached


def has_check(statement: ast.stmt) -> bool:
    """Whether it has an assert, in Python's way, unittest's or pytest's."""
    return any(
        isinstance(node, ast.Assert)
        or (isinstance(node, ast.Name) and node.id == "AssertionError")
        or (isinstance(node, ast.Attribute) and node.attr.startswith(("assert", "raises")))
        for node in ast.walk(statement)
    )


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def names_bound_by(statement: ast.stmt) -> set[str]:
    return set(bound_by([statement]))


def _is_checker(node: Function) -> bool:
    """Such as `check(given, expected)`, which asserts and returns nothing."""
    returns = any(isinstance(each, ast.Return) and each.value for each in ast.walk(node))
    return bool(_CHECKER.fullmatch(node.name)) and has_check(node) and not returns


def _free_names(statement: ast.stmt) -> set[str]:
    own = bound_by([statement.args, *statement.body]) if isinstance(statement, Function) else {}
    return names_in([statement]) - set(own)


def describe_function(node: Function) -> Message:
    given = node.args
    positional = [*given.posonlyargs, *given.args]
    padding = [None] * (len(positional) - len(given.defaults))
    defaults = [*padding, *given.defaults, *given.kw_defaults]
    parameters = [
        {
            "name": each.arg,
            "line": each.lineno,
            "hasHint": each.annotation is not None,
            "isRequired": default is None,
            "schema": _schema_of(each.annotation),
        }
        for each, default in zip([*positional, *given.kwonlyargs], defaults, strict=True)
    ]
    return {
        "name": node.name,
        "line": node.lineno,
        "signature": signature_of(node),
        "docstring": ast.get_docstring(node) or "",
        "parameters": parameters,
        "hasReturnHint": node.returns is not None,
        "takesOnlyNames": not (given.posonlyargs or given.vararg or given.kwarg),
        "hidesBuiltin": hasattr(builtins, node.name),
        "isAsync": isinstance(node, ast.AsyncFunctionDef),
    }


def signature_of(node: Function) -> str:
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    return f"{node.name}({ast.unparse(node.args)}){returns}"


def _schema_of(hint: ast.expr | None) -> Message:
    """A hint that is not understood admits anything."""
    if isinstance(hint, ast.BinOp):
        return {"anyOf": [_schema_of(hint.left), _schema_of(hint.right)]}
    if not isinstance(hint, ast.Subscript):
        kind = _TYPES.get(ast.unparse(hint).removeprefix("typing.")) if hint else None
        return {"type": kind} if kind else {}

    outer = ast.unparse(hint.value).removeprefix("typing.")
    if outer == "Optional":
        return {"anyOf": [_schema_of(hint.slice), {"type": "null"}]}
    if _TYPES.get(outer) == "array":
        return {"type": "array", "items": _schema_of(hint.slice)}
    return _schema_of(hint.value)
