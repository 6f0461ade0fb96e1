"""An assert as `input` and `expected`, where those say the same."""

import ast

from ..channel import Message
from .arguments import as_fields
from .outline import Function
from .signature import signature_of


def plain_case(statement: ast.stmt, tool: Function) -> Message | None:
    """None unless it compares a call that has literal arguments with a literal."""
    if not isinstance(statement, ast.Assert):
        return None
    try:
        call, expected = _sides_of(statement.test, tool)
        arguments = _arguments_of(call, tool)
    except (ValueError, TypeError):
        return None

    if not _is_comparable(expected):
        return None
    return {**as_fields(arguments, signature_of(tool)), "expected": expected}


def _sides_of(test: ast.expr, tool: Function) -> tuple[ast.expr, object]:
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        call, other = test.left, test.comparators[0]
        if not isinstance(call, ast.Call):
            call, other = other, call
        expected = ast.literal_eval(other)
        is_singleton = expected is None or isinstance(expected, bool)
        if isinstance(test.ops[0], ast.Eq) or (isinstance(test.ops[0], ast.Is) and is_singleton):
            return call, expected
    elif tool.returns and ast.unparse(tool.returns) == "bool":
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return test.operand, False
        return test, True
    raise ValueError("no comparison")


def _arguments_of(call: ast.expr, tool: Function) -> dict[str, object]:
    if not isinstance(call, ast.Call) or ast.unparse(call.func) != tool.name:
        raise ValueError("no call of the tool")
    parameters = [each.arg for each in tool.args.args][: len(call.args)]
    given = dict(zip(parameters, call.args, strict=True))
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg in given:
            raise ValueError("not one value for each name")
        given[keyword.arg] = keyword.value
    return {name: ast.literal_eval(value) for name, value in given.items()}


def _is_comparable(value: object) -> bool:
    """Whether the host, which has only lists and keys that are text, can tell it from others."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_comparable(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_comparable, value))
    return value is None or isinstance(value, int | float | str | bytes)
