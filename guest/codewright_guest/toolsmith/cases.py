"""Reads a model's cases, and keeps their arguments' types, which pass through JavaScript."""

import ast
import json
import warnings
from contextlib import suppress
from typing import Any

from ..channel import Message

_JSON_NAMES = {"true": True, "false": False, "null": None}

_COLLECTIONS: dict[str, type] = {
    "list": list,
    "sequence": list,
    "iterable": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
}


def cases_in(text: str, signature: str = "unknown()") -> list[object]:
    """Reads a list in JSON, in Python or in a mix of the two. The host checks its shape."""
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


def as_hinted(given: dict[str, Any], signature: str) -> dict[str, Any]:
    """A value that does not fit its hint is left as it is, for the tool to refuse."""
    nodes = ast.walk(ast.parse(f"def {signature}: pass"))
    hints = {node.arg: node.annotation for node in nodes if isinstance(node, ast.arg)}
    return {name: _convert(value, hints.get(name)) for name, value in given.items()}


def as_fields(given: dict[str, Any], signature: str) -> Message:
    """A case's `input`, and as its `literals` the arguments that no hint would restore."""
    meant = as_hinted(given, signature)
    arriving = as_hinted({name: _as_json(value) for name, value in given.items()}, signature)
    lost = [name for name in given if repr(arriving[name]) != repr(meant[name])]
    kept = {name: value for name, value in given.items() if name not in lost}
    literals = {name: repr(meant[name]) for name in lost}
    return {"input": kept, "literals": literals} if lost else {"input": kept}


def _as_json(value: object) -> object:
    """What is left of a value that has been to the host and back."""
    if isinstance(value, dict):
        # JavaScript moves keys that are digits to the front, in their order.
        keys = sorted(value, key=lambda key: int(key) if str(key).isdecimal() else float("inf"))
        return {str(key): _as_json(value[key]) for key in keys}
    if isinstance(value, list | tuple | set):
        return [_as_json(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return repr(value) if isinstance(value, complex) else value


def _convert(value: Any, hint: ast.expr | None) -> Any:
    kind, parts = _read(hint)
    if kind in ("optional", "union"):
        choices = [part for part in parts if _read(part)[0] != "none"]
        return _convert(value, choices[0]) if len(choices) == 1 else value

    with suppress(TypeError, ValueError, OverflowError):
        if kind == "float" and type(value) is int:
            return float(value)
        if kind in ("dict", "mapping") and isinstance(value, dict) and len(parts) == 2:
            return {_key(key, parts[0]): _convert(item, parts[1]) for key, item in value.items()}
        if kind in _COLLECTIONS and isinstance(value, list):
            is_record = kind == "tuple" and parts and _read(parts[-1])[0] != "..."
            hints = parts if is_record else (parts[:1] or [None]) * len(value)
            pairs = zip(value, hints, strict=True)
            return _COLLECTIONS[kind](_convert(item, each) for item, each in pairs)
    return value


def _key(key: str, hint: ast.expr | None) -> object:
    kind = _read(hint)[0]
    return int(key) if kind == "int" else float(key) if kind == "float" else key


def _read(hint: ast.expr | None) -> tuple[str, list[ast.expr | None]]:
    """A hint's name in lower case, and what is in its brackets."""
    if isinstance(hint, ast.BinOp):
        return "union", [hint.left, hint.right]
    if isinstance(hint, ast.Subscript):
        inner = hint.slice.elts if isinstance(hint.slice, ast.Tuple) else [hint.slice]
        return _read(hint.value)[0], [*inner]
    return (ast.unparse(hint).removeprefix("typing.").lower() if hint else ""), []
