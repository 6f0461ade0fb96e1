"""Reads a model's list of cases, in JSON, in Python or in a mix of the two."""

import ast
import json
import warnings
from contextlib import suppress
from typing import Any

from .arguments import as_fields

_JSON_NAMES = {"true": True, "false": False, "null": None}


def cases_in(text: str, signature: str = "unknown()") -> list[object]:
    """The host checks their shape."""
    found = _parse(text)
    if isinstance(found, dict):
        found = found.get("tests", found.get("cases", [found]))
    cases = found if isinstance(found, list | tuple) else [found]
    return [_with_types_kept(case, signature) for case in cases]


def _with_types_kept(case: object, signature: str) -> object:
    if not isinstance(case, dict) or not isinstance(case.get("input"), dict) or "literals" in case:
        return case
    return {**case, **as_fields(case["input"], signature)}


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        with suppress(SyntaxError, ValueError, TypeError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(_JsonFirst(text).visit(ast.parse(text, mode="eval")))
        raise error


class _JsonFirst(ast.NodeTransformer):
    """Gives JSON's meaning to whatever has one, as the two read some escapes differently."""

    def __init__(self, text: str) -> None:
        self._text = text

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_NAMES[node.id]) if node.id in _JSON_NAMES else node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if isinstance(node.value, str):
            with suppress(ValueError):
                return ast.Constant(json.loads(ast.get_source_segment(self._text, node) or ""))
        return node
