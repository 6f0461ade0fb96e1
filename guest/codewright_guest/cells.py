"""Runs source text as a cell of `__main__`, with standard streams that it may close or replace."""

import ast
import linecache
import sys
from collections.abc import Callable
from contextlib import suppress
from io import FileIO, StringIO, TextIOWrapper
from types import CodeType
from typing import Any

# Changes a cell's tree before that is compiled.
Adjust = Callable[[ast.Module], None]

_CO_COROUTINE = 0x80


def run_cell(
    source: str, filename: str, namespace: dict[str, Any], adjust: Adjust | None = None
) -> object:
    """Returns the value of the last statement if that is an expression, else None."""
    # An entry with no modification time is never dropped, so tracebacks can always show it.
    lines = StringIO(source if source.endswith("\n") else f"{source}\n", newline=None).readlines()
    margin = "" if source[:1].isalnum() else _margin_of(lines)
    if margin:
        lines = [line.removeprefix(margin) for line in lines]
    linecache.cache[filename] = (len(source), None, lines, filename)

    parts = _compile_parts("".join(lines) if margin else source, filename, adjust)
    if any(part.co_flags & _CO_COROUTINE for part in parts):
        from .event_loop import run_top_level

        return run_top_level(_run_awaiting(parts, namespace))

    value = None
    for part in parts:
        value = eval(part, namespace)
    return value


def _margin_of(lines: list[str]) -> str:
    """The indentation of the first line of code, if every other has it too."""
    code = (line for line in lines if line.lstrip()[:1] not in ("", "#"))
    first = next(code, "")
    margin = first.removesuffix(first.lstrip(" \t"))
    return margin if margin and all(line.startswith(margin) for line in code) else ""


def _compile_parts(source: str, filename: str, adjust: Adjust | None) -> list[CodeType]:
    """The statements, then any last expression. Nothing runs unless both compile."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    tree = compile(source, filename, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
    if adjust:
        adjust(tree)

    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr):
        return [compile(tree, filename, "exec", flags, dont_inherit=True)]

    tree.body.pop()
    parts = [compile(tree, filename, "exec", flags, dont_inherit=True)] if tree.body else []
    return [*parts, compile(ast.Expression(last.value), filename, "eval", flags, dont_inherit=True)]


async def _run_awaiting(parts: list[CodeType], namespace: dict[str, Any]) -> object:
    value = None
    for part in parts:
        value = eval(part, namespace)
        if part.co_flags & _CO_COROUTINE:
            value = await value
    return value


def open_streams(*, only_if_closed: bool) -> None:
    """Output is unbuffered, so what a cell printed is out even if the cell is stopped."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if not only_if_closed or _is_closed(name):
            with suppress(OSError):
                file = FileIO(descriptor, "w" if descriptor else "r", closefd=False)
                stream = TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True)
                vars(sys).update({name: stream, f"__{name}__": stream})


def flush_streams() -> None:
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
        with suppress(Exception):
            getattr(sys, name).flush()


def _is_closed(name: str) -> bool:
    try:
        return bool(getattr(sys, name).closed)
    except ValueError:  # Its buffer was detached.
        return True
    except AttributeError:
        return getattr(sys, name, None) is None
