"""Tests a model's function in the manner of HumanEval, in a kernel that the model never sees."""

import __future__

import ast
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from textwrap import dedent, indent
from types import ModuleType
from typing import Any

_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
_MARGIN = "    "


def check_tests(prompt: str, tests: str) -> None:
    """Raises for a fault of the task's own, which no solution could get past."""
    compile(tests, "<tests>", "exec", dont_inherit=True)
    trees = [ast.parse(tests)]
    # A prompt may end with a bare heading.
    with suppress(SyntaxError, ValueError):
        trees.append(ast.parse(prompt))

    for name in (name for tree in trees for name in _sure_imports(tree)):
        if name not in sys.modules and find_spec(name) is None:
            raise ModuleNotFoundError(f"No module named {name!r}")


def check_solution(prompt: str, sources: list[str], entry_point: str, tests: str) -> None:
    """Runs `prompt` and `sources` as one module, then gives its `entry_point` to `check`."""
    module = sys.modules["__solution__"] = ModuleType("__solution__")
    names = vars(module)
    flags = _run_what_runs(prompt, names, 0)
    stub = names.get(entry_point)
    for source in sources:
        is_defined = names.get(entry_point) is not stub
        flags = _run_what_runs(source if is_defined else _completed(prompt, source), names, flags)

    if names.get(entry_point) is stub:
        raise NameError(f"{entry_point} was never defined")
    candidate = names[entry_point]
    # Tests may call the other functions of their prompt.
    exec(compile(tests, "<tests>", "exec", dont_inherit=True), names)
    names["check"](candidate)


def _sure_imports(node: ast.AST) -> Iterator[str]:
    """The packages that it imports, but for those under a `try` or an `if`."""
    if isinstance(node, ast.Import):
        yield from (alias.name.partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module.partition(".")[0]
    elif isinstance(node, (ast.Module, ast.FunctionDef)):
        for statement in node.body:
            yield from _sure_imports(statement)


def _completed(prompt: str, source: str) -> str:
    """A function's body goes under the prompt. It may have lost its margin, or just its first."""
    with suppress(SyntaxError, ValueError):
        compile(source, "<solution>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        return source
    if not re.search(r"^\s*(return|yield)\b", source, re.MULTILINE):
        return source

    for body in (indent(dedent(source), _MARGIN), _MARGIN + source):
        with suppress(SyntaxError, ValueError):
            ast.parse(whole := f"{prompt.rstrip()}\n{body}")
            return whole
    return source


def _run_what_runs(source: str, names: dict[str, Any], flags: int) -> int:
    """An agent's cells also hold trials that failed, and calls to tools that are not here."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        return flags

    for statement in statements:
        with suppress(Exception, SystemExit):
            code = compile(ast.Module([statement], []), "<solution>", "exec", flags, True)
            flags |= code.co_flags & _LAZY_ANNOTATIONS
            exec(code, names)
    return flags
