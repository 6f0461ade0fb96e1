"""Runs a test case. It only says what happened, and the host judges that."""

import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, get_args, get_type_hints

from ..channel import Message
from ..failures import clip, describe
from ..profiler import Profiler
from ..saved_tools import PythonTool
from ..values import encode_plain
from .cases import as_hinted
from .sources import value_from

_MAX_VALUE_CHARS = 300
# More than a case can expect.
_MAX_FILE_BYTES = 9 * 2**20
_TABLES = ("pandas.DataFrame", "pandas.Series", "polars.DataFrame", "polars.Series")


def try_tool(tool: PythonTool, folder: Message | None, **call: Any) -> Message:
    """A case has a new folder, as the kernel's may be a user's, with files of the same names."""
    attempt: Callable[..., Message] = _run_script if "script" in call else _call_tool
    if folder is None:
        return attempt(tool, **call)

    usual = os.getcwd()
    with TemporaryDirectory(ignore_cleanup_errors=True) as root:
        for name, data in folder["files"].items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_bytes(data.encode() if isinstance(data, str) else data)
        os.chdir(root)
        try:
            outcome = attempt(tool, **call)
        finally:
            os.chdir(usual)
        found = [name for name in folder["wanted"] if Path(root, name).is_file()]
        return {**outcome, "files": {name: _start_of(Path(root, name)) for name in found}}


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAX_FILE_BYTES)


def _call_tool(
    tool: PythonTool, given: Message, literals: dict[str, str], *, profile: bool
) -> Message:
    """An argument that cannot be made is the cell's error, and so never counts as the tool's."""
    loading = _outcome_of(tool, lambda: None)
    if "raised" in loading:
        return loading

    hints: Message = {}
    with suppress(Exception):
        hints = get_type_hints(tool.__wrapped__)
    arguments = {
        name: _as_object(value, hints.get(name))
        for name, value in as_hinted(given, tool.signature).items()
    }
    for name, text in literals.items():
        try:
            arguments[name] = value_from(text, tool.namespace)
        except Exception as error:
            raise ValueError(f"what is given for {name} is no Python value ({error})") from None

    with Profiler(f"<tool {tool.__name__}>") if profile else nullcontext() as profiler:
        outcome = _outcome_of(tool, lambda: tool(**arguments))
    return {**outcome, "lines": profiler.report()["lines"]} if profiler else outcome


def _as_object(value: object, hint: Any) -> object:
    """Records or columns become a table, and a text a path, where the hint names only that."""
    kinds = [each for each in get_args(hint) or [hint] if each is not type(None)]
    kind = kinds[0] if len(kinds) == 1 and isinstance(kinds[0], type) else object
    is_table = f"{kind.__module__.partition('.')[0]}.{kind.__name__}" in _TABLES
    is_single = hint is kind or type(None) in get_args(hint)
    fits = isinstance(value, list | dict) if is_table else kind is Path and isinstance(value, str)
    return kind(value) if is_single and fits else value


def _run_script(tool: PythonTool, script: str) -> Message:
    """It sees the names of the tool's module. What it returns is how often it ran the tool."""
    calls = 0
    last = None

    def counted(*positional: object, **keywords: object) -> object:
        nonlocal calls, last
        calls += 1
        last = None
        try:
            result = tool.__wrapped__(*positional, **keywords)
        except TypeError as error:
            if error.__traceback__ and not error.__traceback__.tb_next:
                # The arguments did not fit, so the function never began.
                calls -= 1
            raise
        last = [result]
        return result

    def run() -> int:
        namespace = {**tool.namespace, tool.__name__: counted, "__name__": "__main__"}
        try:
            exec(compile(script, "<script>", "exec", dont_inherit=True, optimize=0), namespace)
        except AssertionError as error:
            if not last:
                raise
            gave = f"{tool.__name__} gave {clip(repr(last[0]), _MAX_VALUE_CHARS)}"
            raise AssertionError(f"{error} ({gave})" if error.args else gave) from None
        return calls

    return _outcome_of(tool, run)


def _outcome_of(tool: PythonTool, work: Callable[[], object]) -> Message:
    is_loaded = False
    try:
        is_loaded = callable(tool.__wrapped__)
        started = perf_counter()
        result = work()
        took_ms = (perf_counter() - started) * 1000
        return {"returned": _sendable(result), "ms": took_ms}
    except MemoryError:
        raise
    except Exception as error:
        raised = [kind.__name__ for kind in type(error).__mro__]
        return {"raised": raised, "isLoaded": is_loaded, **describe(error)}


def _sendable(value: object) -> object:
    """A saved tool may return any object to a cell. A case can only compare its `repr`."""
    try:
        encode_plain(value)
    except TypeError:
        return repr(value)
    except ValueError:
        pass  # `final_answer` raises it again, where it is no fault of the tool's.
    return value
