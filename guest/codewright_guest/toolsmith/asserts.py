"""Test cases out of the `assert` lines that a model writes below its function."""

import ast
from contextlib import suppress
from io import StringIO

from ..channel import Message


def split_asserts(code: str) -> Message:
    """The code without its top-level asserts and prints, and the cases among those."""
    tree = ast.parse(code)
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    lines = StringIO(code).readlines()
    cases = []
    for node in reversed(tree.body):
        is_print = isinstance(node, ast.Expr) and ast.unparse(node).startswith("print(")
        if not (is_print or isinstance(node, ast.Assert)) or node.col_offset:
            continue
        del lines[node.lineno - 1 : node.end_lineno]
        with suppress(ValueError, TypeError, KeyError):
            if isinstance(node, ast.Assert):
                cases.append(_case_of(node.test, functions))
    return {"code": "".join(lines).rstrip(), "cases": cases[::-1]}


def _case_of(test: ast.expr, functions: dict[str, ast.FunctionDef]) -> Message:
    """Raises unless it is a call with literal arguments, compared with a literal."""
    call, expected = test, True
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        call, expected = test.operand, False
    elif isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq | ast.Is):
        call, expected = test.left, ast.literal_eval(test.comparators[0])
    if not isinstance(call, ast.Call):
        raise ValueError("no call")

    name = ast.unparse(call.func)
    parameters = [each.arg for each in functions[name].args.args][: len(call.args)]
    given = dict(zip(parameters, call.args, strict=True))
    given.update((str(each.arg), each.value) for each in call.keywords)
    arguments = {key: ast.literal_eval(value) for key, value in given.items()}
    return {"name": name, "input": arguments, "expected": expected}
