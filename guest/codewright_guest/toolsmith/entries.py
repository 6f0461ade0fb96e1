"""What the host can have a kernel do in place of a cell. Each gives the cell's answer."""

from collections.abc import Callable, Mapping
from typing import Any

from ..channel import Message
from .python_tool import PythonTool
from .trials import call_tool, run_script

Tools = Mapping[str, Callable[..., Any]]


def analyse(given: Message, _tools: Tools) -> object:
    from .facts import facts_of

    return facts_of(given["code"])


def read_asserts(given: Message, _tools: Tools) -> object:
    from .asserts import split_asserts

    return split_asserts(given["code"], given.get("name"))


def read_cases(given: Message, _tools: Tools) -> object:
    from .listed_cases import cases_in

    return cases_in(given["text"], given.get("signature", "unknown()"))


def call(given: Message, tools: Tools) -> object:
    tool = tools[given["name"]]
    if not isinstance(tool, PythonTool):
        raise TypeError(f"{given['name']} is no registered tool")
    if "script" in given:
        return run_script(tool, given["script"])
    return call_tool(tool, given["input"], given.get("literals", {}))


ENTRIES = {"analyse": analyse, "asserts": read_asserts, "cases": read_cases, "call": call}
