"""Python values in the tagged JSON encoding, which is described in src/core/values.ts."""

import sys
from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from math import isfinite
from typing import Any

from .channel import MAX_FRAME_BYTES, FrameTooLargeError

TAG = "$cw"
MAX_DEPTH = 100
MAX_SAFE_INTEGER = 2**53 - 1

# A digit and a comma.
_MIN_ITEM_BYTES = 2
_QUOTES_BYTES = 2
_ESCAPE_BYTES = len(r"\u0000")
_MIN_BYTES_PER_LEN: dict[type, int] = {
    str: 1,
    list: _MIN_ITEM_BYTES,
    tuple: _MIN_ITEM_BYTES,
    dict: _MIN_ITEM_BYTES + _QUOTES_BYTES,
}
_MIN_BULK_ITEMS = 8
_SLICE_ITEMS = 10_000
# Counting digits is slow, and it takes over a million numbers to fill a frame.
_COUNTS_DIGITS_BELOW = MAX_FRAME_BYTES - 1_000_000 * _MIN_ITEM_BYTES
_FLOAT_NAMES = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_KEY_NAMES = {None: "null", True: "true", False: "false"}


def encode(value: object) -> Any:
    """Gives up as soon as the value is sure to be too large to send."""
    return _Encoder().encode(value, 0)


def decode(encoded: Any) -> Any:
    if isinstance(encoded, list):
        return [decode(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded

    kind = encoded.get(TAG)
    if kind == "bigint":
        return int(encoded["value"], 16)
    if kind == "number":
        return float(encoded["value"])
    if kind == "bytes":
        return a2b_base64(encoded["value"])
    fields = encoded["value"] if kind == "object" else encoded
    return {key: decode(item) for key, item in fields.items()}


class _Encoder:
    """Counts the least that each part will add to the encoding, before that part is copied."""

    def __init__(self) -> None:
        self._room = MAX_FRAME_BYTES

    def encode(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            problem = f"the value contains itself, or is nested over {MAX_DEPTH} deep"
            raise ValueError(f"{problem}; flatten it")

        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            self._spend_on_text(value)
            return value
        if isinstance(value, (int, float)):
            return self._encode_number(value)
        if isinstance(value, (bytes, bytearray, memoryview)):
            self._spend(len(value) * 4 // 3)
            return _tagged("bytes", b2a_base64(bytes(value), newline=False).decode())
        if isinstance(value, dict):
            return self._encode_dict(value, depth)
        if isinstance(value, (list, tuple)):
            return self._encode_list(value, depth)

        # As a list, an array takes many times the memory.
        if _count_cells(value) * _MIN_ITEM_BYTES > self._room:
            raise FrameTooLargeError
        return self.encode(_simplify(value), depth)

    def _encode_list(self, items: Sequence[Any], depth: int) -> list[object]:
        self._spend(len(items) * _MIN_ITEM_BYTES)
        if len(items) < _MIN_BULK_ITEMS or depth == MAX_DEPTH:
            return [self.encode(item, depth + 1) for item in items]
        if _least_bytes_of_rows(items) > self._room:
            raise FrameTooLargeError

        encoded: list[object] = []
        remaining = iter(items)
        while part := list(islice(remaining, _SLICE_ITEMS)):
            encoded += self._encode_slice(part, depth + 1)
        return encoded

    def _encode_slice(self, items: list[Any], depth: int) -> list[object]:
        if not _are_plain_numbers(items):
            return [self.encode(item, depth) for item in items]
        if self._room < _COUNTS_DIGITS_BELOW:
            # What was paid already, and the space that `repr` puts after each comma.
            self._spend(len(repr(items)) - len(items) * (_MIN_ITEM_BYTES + 1))
        return items

    def _encode_dict(self, value: dict[object, object], depth: int) -> dict[str, object]:
        self._spend(len(value) * _MIN_ITEM_BYTES)
        fields: dict[str, object] = {}
        for key, item in value.items():
            name = _key_name(key)
            if name in fields:
                raise ValueError(f"two keys of a dict both become {name!r}; make its keys strings")
            self._spend_on_text(name)
            fields[name] = self.encode(item, depth + 1)
        return _tagged("object", fields) if TAG in fields else fields

    def _encode_number(self, value: float) -> object:
        if isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
            self._spend(value.bit_length() // 4)
            # Hexadecimal, because Python limits the length of decimal conversions.
            return _tagged("bigint", int.__format__(value, "x"))
        return value if isfinite(value) else _tagged("number", _FLOAT_NAMES[float.__repr__(value)])

    def _spend_on_text(self, text: str) -> None:
        self._spend(len(text) + _QUOTES_BYTES)
        if not text.isascii():
            self._spend((len(text) - len(text.encode("ascii", "ignore"))) * (_ESCAPE_BYTES - 1))

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise FrameTooLargeError


def _least_bytes_of_rows(items: Sequence[Any]) -> int:
    """What rows of one type must take, so that a huge table is refused without being walked."""
    weight = _MIN_BYTES_PER_LEN.get(type(items[0]))
    if weight is None or len(set(map(type, items))) > 1:
        return 0
    return weight * sum(map(len, items))


def _are_plain_numbers(items: Sequence[Any]) -> bool:
    """Whether all stand for themselves. No Python runs for each item, so millions are quick."""
    if not set(map(type, items)) <= {int, float, bool}:
        return False
    return max(map(abs, items)) <= MAX_SAFE_INTEGER and isfinite(sum(items))


def _tagged(kind: str, value: object) -> dict[str, object]:
    return {TAG: kind, "value": value}


def _key_name(key: object) -> str:
    if isinstance(key, str):
        return key
    if key is None or isinstance(key, bool):
        return _KEY_NAMES[key]
    if isinstance(key, (int, float, bytes, tuple, frozenset)):
        return repr(_simplify(key) if is_instance(key, "numpy", "generic") else key)
    return _key_name(_simplify(key))


def _count_cells(value: Any) -> int:
    """How many values an array or a table holds, found without copying it. 0 for all else."""
    kinds = (("numpy", "ndarray"), ("pandas", "DataFrame"), ("pandas", "Series"))
    return value.size if any(is_instance(value, *kind) for kind in kinds) else 0


def _simplify(value: Any) -> object:
    """What stands for a value that JSON has no word for, such as a date or a DataFrame."""
    if isinstance(value, (set, frozenset)):
        with suppress(TypeError):
            return sorted(value)
        return list(value)
    if _is_missing(value):
        return None
    if is_instance(value, "datetime", "date") or is_instance(value, "datetime", "time"):
        return value.isoformat()
    if is_instance(value, "decimal", "Decimal") or is_instance(value, "fractions", "Fraction"):
        return str(value)
    if hasattr(type(value), "__dataclass_fields__"):
        fields = sys.modules["dataclasses"].fields(value)
        return {field.name: getattr(value, field.name) for field in fields}
    if is_instance(value, "numpy", "ndarray") or is_instance(value, "numpy", "generic"):
        return _simplify_numpy(value)
    if is_instance(value, "pandas", "DataFrame"):
        return _simplify_frame(value)
    if is_instance(value, "pandas", "Series"):
        return _simplify_series(value)
    if is_instance(value, "pandas", "Index") or is_instance(
        value, "pandas.api.extensions", "ExtensionArray"
    ):
        return list(value)
    if is_instance(value, "polars", "DataFrame"):
        return value.to_dicts()
    if is_instance(value, "polars", "Series"):
        return value.to_list()
    return repr(value)


def _simplify_frame(frame: Any) -> object:
    if not frame.columns.is_unique:
        raise ValueError("two columns of the DataFrame have one name; rename one")
    index = frame.index
    if any(index.names) or index.dtype.kind not in "iu":
        names = [f"{name}_index" if name in frame.columns else name for name in index.names]
        frame = frame.rename_axis(names).reset_index()
    return frame.to_dict("records")


def _simplify_series(series: Any) -> object:
    # Whole numbers can be labels too, as after `value_counts`, which names its result.
    is_counted = series.name in ("count", "proportion")
    is_numbered = is_instance(series.index, "pandas", "RangeIndex") and not series.index.name
    if is_numbered and not is_counted:
        return series.tolist()
    return series.to_dict() if series.index.is_unique else list(series.items())


def _simplify_numpy(value: Any) -> object:
    if value.dtype.kind in "Mm":
        # `tolist` would give nanoseconds as bare integers.
        return value.astype(str).tolist()
    if value.dtype.kind == "f":
        return value.astype(float).tolist()
    plain = value.tolist()
    return repr(value) if type(plain) is type(value) else plain


def _is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return any(value is getattr(pandas, name, None) for name in ("NA", "NaT"))


def is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: a class can have instances only if its module is loaded."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)
