"""Parts a model's code into the tool, and the asserts and examples around it."""

import ast
from io import StringIO

from ..channel import Message
from .cases import as_fields
from .outline import (
    Function,
    has_check,
    is_driver,
    names_bound_by,
    names_in,
    reached_from,
    signature_of,
    tool_of,
)

_IMPORTS = (ast.Import, ast.ImportFrom)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def split_asserts(code: str, name: str | None = None) -> Message:
    """Each assert ends up in `cases`, in `helperCases`, or in `unread` if nothing would run it."""
    tree = ast.parse(code)
    tool = tool_of(tree, name)
    if not tool:
        return {"code": code, "cases": [], "helperCases": [], "unread": []}

    examples = _examples_in(tree, tool)
    steps = [
        step
        for node in tree.body
        if node in examples or not isinstance(node, _DEFINITIONS)
        for step in _steps_of(node)
        if not _imports(step, tool.name)
    ]
    checkers = {node.name for node in steps if isinstance(node, _DEFINITIONS) and has_check(node)}

    cases, helper_cases = [], []
    used: set[str] = set()
    setup: list[ast.stmt] = []
    as_written: list[ast.stmt] = []
    for step in steps:
        if isinstance(step, _DEFINITIONS) or not (has_check(step) or names_in([step]) & checkers):
            setup.append(step)
            continue
        script = [*_needed_by(step, setup), step]
        used |= names_in(script)
        as_script = {"script": "\n".join(map(ast.unparse, script))}
        if tool.name in names_in(script):
            plain = _plain_case(step, tool)
            cases.append(plain or as_script)
            as_written += script if plain and not _has_float(step) else []
        else:
            helper_cases.append(as_script)
        setup.append(step)

    # The host compares values as data, where a set is a list and a date is text. Python does not.
    if as_written:
        helper_cases.append({"script": "\n".join(map(ast.unparse, as_written))})

    return {
        "name": tool.name,
        "signature": signature_of(tool),
        "code": _without(examples, tree, code),
        "cases": cases,
        "helperCases": helper_cases,
        "unread": sorted(checkers - used),
    }


def _examples_in(tree: ast.Module, tool: Function) -> list[ast.stmt]:
    """The statements that test or show the tool, and that it does not need."""
    needed = reached_from(tool, tree) | {tool.name}
    shown = {tool.name}
    examples = []
    for node in tree.body:
        bound = names_bound_by(node)
        is_use = bool(names_in([node]) & shown) and not bound & needed
        if isinstance(node, _DEFINITIONS):
            is_test = isinstance(node, Function) and is_driver(node) and not bound & needed
            is_example = is_use or is_test
        else:
            is_aside = _is_print(node) or _is_main_guard(node) or _imports(node, tool.name)
            is_example = is_use or is_aside or (has_check(node) and not bound & needed)
        if is_example:
            examples.append(node)
            shown |= bound - needed
    return examples


def _steps_of(node: ast.stmt) -> list[ast.stmt]:
    """Opens a main guard or a test function, so that each of its asserts is a case."""
    is_test = isinstance(node, ast.FunctionDef) and is_driver(node) and not node.decorator_list
    if isinstance(node, ast.If | ast.FunctionDef) and (is_test or _is_main_guard(node)):
        return [step for inner in node.body for step in _steps_of(inner)]
    return [] if _is_print(node) else [node]


def _needed_by(check: ast.stmt, setup: list[ast.stmt]) -> list[ast.stmt]:
    """The earlier statements that make or may change what it uses."""
    plain = [node for node in setup if not isinstance(node, (*_IMPORTS, *_DEFINITIONS))]
    variables = {name for node in plain for name in names_bound_by(node)}
    wanted = names_in([check])
    needed: list[ast.stmt] = []
    for node in reversed(setup):
        changed = names_in([node]) & variables if node in plain else set()
        if (names_bound_by(node) | changed) & wanted:
            needed.insert(0, node)
            wanted |= names_in([node])
    return needed


def _without(examples: list[ast.stmt], tree: ast.Module, code: str) -> str:
    kept = [node for node in tree.body if node not in examples]
    gone = {number for node in examples for number in _lines_of(node)}
    if any(gone.intersection(_lines_of(node)) for node in kept):
        return "\n".join(map(ast.unparse, kept))
    lines = enumerate(StringIO(code), start=1)
    return "".join(line for number, line in lines if number not in gone).rstrip()


def _lines_of(node: ast.stmt) -> range:
    decorators = node.decorator_list if isinstance(node, _DEFINITIONS) else []
    first = decorators[0].lineno if decorators else node.lineno
    return range(first, (node.end_lineno or first) + 1)


def _imports(node: ast.stmt, name: str) -> bool:
    return isinstance(node, _IMPORTS) and name in names_bound_by(node)


def _has_float(node: ast.stmt) -> bool:
    """Such a case is compared with a tolerance, which Python would not give it."""
    constants = [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]
    return any(isinstance(value, float) for value in constants)


def _is_print(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and ast.unparse(node).startswith("print(")


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _plain_case(statement: ast.stmt, tool: Function) -> Message | None:
    """An assert as `input` and `expected`, if it compares a call of literals with a literal."""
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
