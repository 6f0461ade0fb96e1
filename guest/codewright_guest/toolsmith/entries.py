"""What the host can have a kernel do in place of a cell. Each gives the cell's answer."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

from ..channel import Message
from ..failures import describe

Tools = Mapping[str, Callable[..., Any]]


def analyse(given: Message, _tools: Tools) -> object:
    from .facts import facts_of

    return facts_of(given["code"])


def read_asserts(given: Message, _tools: Tools) -> object:
    from .asserts import split_asserts

    return split_asserts(given["code"])


def read_literal(given: Message, _tools: Tools) -> object:
    return ast.literal_eval(given["text"])


def call(given: Message, tools: Tools) -> object:
    """Only says what happened. The host judges it."""
    try:
        return {"returned": tools[given["name"]](**given["input"])}
    except MemoryError:
        raise
    except Exception as error:
        return {"raised": [kind.__name__ for kind in type(error).__mro__], **describe(error)}


ENTRIES = {"analyse": analyse, "asserts": read_asserts, "literal": read_literal, "call": call}
