"""Python values in the tagged JSON encoding, which is described in src/core/values.ts."""

import sys
from binascii import a2b_base64, b2a_base64
from contextlib import suppress
from math import isfinite
from typing import Any

from .channel import MAX_FRAME_BYTES, FrameTooLargeError

TAG = "$cw"
MAX_DEPTH = 100
MAX_SAFE_INTEGER = 2**53 - 1

# A digit and a comma.
_MIN_ITEM_BYTES = 2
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
            self._spend(len(value))
            return value
        if isinstance(value, (int, float)):
            return _encode_number(value)
        if isinstance(value, (bytes, bytearray, memoryview)):
            self._spend(len(value) * 4 // 3)
            return _tagged("bytes", b2a_base64(bytes(value), newline=False).decode())
        if isinstance(value, dict):
            return self._encode_dict(value, depth)
        if isinstance(value, (list, tuple)):
            self._spend(len(value) * _MIN_ITEM_BYTES)
            return [self.encode(item, depth + 1) for item in value]

        # As a list, an array takes many times the memory.
        if _is(value, "numpy", "ndarray") and value.size * _MIN_ITEM_BYTES > self._room:
            raise FrameTooLargeError
        return self.encode(_simplify(value), depth)

    def _encode_dict(self, value: dict[object, object], depth: int) -> dict[str, object]:
        fields: dict[str, object] = {}
        for key, item in value.items():
            name = _key_name(key)
            if name in fields:
                raise ValueError(f"two keys of a dict both become {name!r}; make its keys strings")
            self._spend(len(name) + _MIN_ITEM_BYTES)
            fields[name] = self.encode(item, depth + 1)
        return _tagged("object", fields) if TAG in fields else fields

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise FrameTooLargeError


def _encode_number(value: float) -> object:
    if isinstance(value, float):
        return value if isfinite(value) else _tagged("number", _FLOAT_NAMES[float.__repr__(value)])
    if abs(value) <= MAX_SAFE_INTEGER:
        return value
    # Hexadecimal, because Python limits the length of decimal conversions.
    return _tagged("bigint", int.__format__(value, "x"))


def _tagged(kind: str, value: object) -> dict[str, object]:
    return {TAG: kind, "value": value}


def _key_name(key: object) -> str:
    if isinstance(key, str):
        return key
    if key is None or isinstance(key, bool):
        return _KEY_NAMES[key]
    if isinstance(key, (int, float, bytes, tuple, frozenset)):
        return repr(_simplify_numpy(key) if _is(key, "numpy", "generic") else key)
    return _key_name(_simplify(key))


def _simplify(value: Any) -> object:
    """The nearest plain value. A class can have instances only if its module is loaded."""
    if isinstance(value, (set, frozenset)):
        with suppress(TypeError):
            return sorted(value)
        return list(value)
    if _is_missing(value):
        return None
    if _is(value, "datetime", "date") or _is(value, "datetime", "time"):
        return value.isoformat()
    if _is(value, "decimal", "Decimal") or _is(value, "fractions", "Fraction"):
        return str(value)
    if hasattr(type(value), "__dataclass_fields__"):
        fields = sys.modules["dataclasses"].fields(value)
        return {field.name: getattr(value, field.name) for field in fields}
    if _is(value, "numpy", "ndarray") or _is(value, "numpy", "generic"):
        return _simplify_numpy(value)
    if _is(value, "pandas", "DataFrame"):
        return _simplify_frame(value)
    if _is(value, "pandas", "Series"):
        return _simplify_series(value)
    if _is(value, "pandas", "Index") or _is(value, "pandas.api.extensions", "ExtensionArray"):
        return list(value)
    if _is(value, "polars", "DataFrame"):
        return value.to_dicts()
    if _is(value, "polars", "Series"):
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
    if _is(series.index, "pandas", "RangeIndex") and not series.index.name and not is_counted:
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


def _is(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)
