"""Runs a test case. It only says what happened, and the host judges that."""

from ast import literal_eval
from collections.abc import Callable
from typing import Any

from ..channel import Message
from ..failures import clip, describe
from ..tools import PythonTool
from ..values import encode
from .cases import as_hinted

_MAX_VALUE_CHARS = 300


def call_tool(tool: PythonTool, given: dict[str, Any], literals: dict[str, str]) -> Message:
    """An argument that cannot be made is the cell's error, and so never counts as the tool's."""
    arguments = as_hinted(given, tool.signature)
    for name, text in literals.items():
        try:
            arguments[name] = literal_eval(text)
        except (SyntaxError, ValueError, TypeError):
            raise ValueError(f"what is given for {name} is no Python literal") from None
    return _outcome_of(tool, lambda: tool(**arguments))


def run_script(tool: PythonTool, script: str) -> Message:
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
        return {"returned": _sendable(work())}
    except MemoryError:
        raise
    except Exception as error:
        raised = [kind.__name__ for kind in type(error).__mro__]
        return {"raised": raised, "isLoaded": is_loaded, **describe(error)}


def _sendable(value: object) -> object:
    """A saved tool may return any object to a cell. A case can only compare its `repr`."""
    try:
        encode(value)
    except TypeError:
        return repr(value)
    except ValueError:
        pass  # `final_answer` raises it again, where it is no fault of the tool's.
    return value
