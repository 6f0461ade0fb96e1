"""A function's parameters and types, as text and as JSON Schema."""

import ast

from ..channel import Message

_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "None": "null",
    "list": "array",
    "List": "array",
    "Sequence": "array",
    "dict": "object",
    "Dict": "object",
    "Mapping": "object",
}


def describe_function(node: ast.FunctionDef | ast.AsyncFunctionDef) -> Message:
    given = node.args
    positional = [*given.posonlyargs, *given.args]
    has_default = [
        *(index >= len(positional) - len(given.defaults) for index in range(len(positional))),
        *(default is not None for default in given.kw_defaults),
    ]
    parameters = [
        {
            "name": each.arg,
            "line": each.lineno,
            "hasHint": each.annotation is not None,
            "isRequired": not is_optional,
            "schema": _schema_of(each.annotation),
        }
        for each, is_optional in zip([*positional, *given.kwonlyargs], has_default, strict=True)
    ]
    return {
        "name": node.name,
        "line": node.lineno,
        "signature": signature_of(node),
        "docstring": ast.get_docstring(node) or "",
        "parameters": parameters,
        "hasReturnHint": node.returns is not None,
        "takesOnlyNames": not (given.posonlyargs or given.vararg or given.kwarg),
        "isAsync": isinstance(node, ast.AsyncFunctionDef),
    }


def signature_of(node: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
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
