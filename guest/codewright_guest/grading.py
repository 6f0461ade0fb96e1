"""Tests a model's function in the manner of HumanEval, in a kernel that the model never sees."""

import __future__

import ast
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any

_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag


def check_solution(sources: list[str], entry_point: str, tests: str) -> None:
    """Runs `sources` as one module, then gives its `entry_point` to the `check` of `tests`."""
    module = sys.modules["solution"] = ModuleType("solution")
    names = vars(module)
    flags = 0
    for source in sources:
        flags = _run_what_runs(source, names, flags)

    if entry_point not in names:
        raise NameError(f"{entry_point} was never defined")
    candidate = names[entry_point]
    # Tests may call the other functions of their prompt.
    exec(compile(tests, "<tests>", "exec", dont_inherit=True), names)
    names["check"](candidate)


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
