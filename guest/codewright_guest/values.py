"""Python values in the tagged JSON encoding, which is described in src/core/values.ts."""

from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Iterator
from itertools import islice
from json.encoder import encode_basestring_ascii as quote
from math import isfinite
from typing import Any

from . import tables
from .channel import MAX_FRAME_BYTES, FrameTooLargeError, to_json
from .plain_forms import JSON_CONSTANTS, SLICE_ITEMS, Items, Shape, Table, key_name, plain_form

TAG = "$cw"
MAX_DEPTH = 100
MAX_SAFE_INTEGER = 2**53 - 1

# A digit and a comma.
_MIN_ITEM_BYTES = 2
_MIN_BYTES_PER_LEN: dict[type, int] = {str: 1, list: 2, tuple: 2, dict: 5}
_MIN_BULK_ITEMS = 8
_MIN_TABLE_ROWS = 100
_SLICE_CHARS = 1024 * 1024
_FLOAT_NAMES = {"nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}


def encode(value: object, shape: Shape) -> str:
    """For an answer or a tool's arguments. As `encode_plain`, but large tables go by columns."""
    writer = _TableWriter()
    try:
        return writer.write(value, shape, 0)
    except FrameTooLargeError:
        if not writer.has_guessed:
            raise
    return encode_plain(value, shape)


def encode_plain(value: object, shape: Shape = None) -> str:
    """Gives JSON, in about the memory that it takes. `shape` is what its receiver has room for."""
    return _Writer().write(value, shape, 0)


def decode(encoded: Any, save_file: Callable[[str, bytes], str] | None = None) -> Any:
    """`save_file` gives the name that stands for a file."""
    if isinstance(encoded, list):
        return [decode(item, save_file) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded

    kind = encoded.get(TAG)
    if kind == "bigint":
        return int(encoded["value"], 16)
    if kind == "number":
        return float(encoded["value"])
    if kind == "bytes":
        return a2b_base64(encoded["value"])
    if kind == "file" and save_file:
        return save_file(encoded["value"]["name"], decode(encoded["value"]["data"]))
    fields = encoded["value"] if kind == "object" else encoded
    return {key: decode(item, save_file) for key, item in fields.items()}


class _Writer:
    """Gives up as soon as the value is sure to be too large to send."""

    def __init__(self, room: int = MAX_FRAME_BYTES) -> None:
        self._room = room

    def write(self, value: Any, shape: Shape, depth: int) -> str:
        if depth > MAX_DEPTH:
            problem = f"the value contains itself, or is nested over {MAX_DEPTH} deep"
            raise ValueError(f"{problem}; flatten it")

        if isinstance(value, str):
            return self._write_text(value)
        if value is None or isinstance(value, bool):
            return self._spend(JSON_CONSTANTS[value])
        if isinstance(value, (int, float)):
            return self._spend(_write_number(value))
        if type(value) is dict:
            return self._write_dict(value, shape, depth)
        if isinstance(value, (list, tuple)):
            self._check_room(_least_bytes_of(value))
            return self._write_list(iter(value), shape, depth)
        if isinstance(value, Items):
            self._check_room(value.least_bytes)
            return self._write_items(value, shape, depth)
        if isinstance(value, (bytes, bytearray, memoryview)):
            self._check_room(len(value) * 4 // 3)
            text = b2a_base64(bytes(value), newline=False).decode()
            return self._spend(_tagged("bytes", f'"{text}"'))
        return self.write(plain_form(value, shape), shape, depth)

    def _write_items(self, value: Items, shape: Shape, depth: int) -> str:
        return self._write_list(value.items, shape, depth)

    def _write_list(self, items: Iterator[Any], shape: Shape, depth: int) -> str:
        inner = shape.get("items") if shape else None
        slices = []
        while part := list(islice(items, SLICE_ITEMS)):
            if len(part) >= _MIN_BULK_ITEMS and depth < MAX_DEPTH and _are_plain_numbers(part):
                slices.append(self._spend(to_json(part)[1:-1]))
            else:
                self._room -= len(part)
                slices.append(",".join([self.write(item, inner, depth + 1) for item in part]))
        return f"[{','.join(slices)}]"

    def _write_dict(self, value: dict[Any, object], shape: Shape, depth: int) -> str:
        self._check_room(len(value) * _MIN_BYTES_PER_LEN[dict])
        if not set(map(type, value)) <= {str}:
            value = _with_text_keys(value)
        fields, others = (shape.get("fields", {}), shape.get("others")) if shape else ({}, None)

        self._room -= 2 * len(value)
        members = [
            f"{self._write_text(name)}:{self.write(item, fields.get(name, others), depth + 1)}"
            for name, item in value.items()
        ]
        text = f"{{{','.join(members)}}}"
        return _tagged("object", text) if TAG in value else text

    def _write_text(self, text: str) -> str:
        if len(text) <= _SLICE_CHARS:
            return self._spend(quote(text))
        self._check_room(len(text))
        # An escape is six times as long as its character.
        starts = range(0, len(text), _SLICE_CHARS)
        slices = [self._spend(quote(text[at : at + _SLICE_CHARS])[1:-1]) for at in starts]
        return f'"{"".join(slices)}"'

    def _spend(self, text: str) -> str:
        self._room -= len(text)
        if self._room < 0:
            raise FrameTooLargeError
        return text

    def _check_room(self, size: int) -> None:
        if size > self._room:
            raise FrameTooLargeError


class _TableWriter(_Writer):
    """Spends the most that a table's records could take, so it lets nothing larger through."""

    has_guessed = False

    def _write_items(self, value: Items, shape: Shape, depth: int) -> str:
        if not isinstance(value, Table) or not _suits_columns(value) or depth + 2 > MAX_DEPTH:
            return super()._write_items(value, shape, depth)
        row = (shape.get("items") if shape else None) or {}
        fields, others = row.get("fields", {}), row.get("others")
        names = to_json(value.names)
        self._room -= value.count * (len(names) + 2)
        columns = [
            self._write_column(column, fields.get(name, others), depth + 2)
            for name, column in zip(value.names, value.columns, strict=True)
        ]
        return _tagged("table", f'{{"names":{names},"columns":[{",".join(columns)}]}}')

    def _write_column(self, column: Any, shape: Shape, depth: int) -> str:
        self.has_guessed = True
        if packed := tables.pack_floats(column):
            text, most_bytes = packed
            self._room -= most_bytes
            self._check_room(0)
            return text

        slices = []
        for cells in tables.slices_of(column):
            if plain := tables.write_plain(cells, shape):
                slices.append(self._spend(plain))
            else:
                # The host looks for no table within a table.
                writer = _Writer(self._room)
                written = writer._write_list(iter(cells), {"items": shape}, depth - 1)
                slices.append(self._spend(written[1:-1]))
        return f"[{','.join(slices)}]"


def _suits_columns(table: Table) -> bool:
    has_plain_names = bool(table.names) and {TAG, "__proto__"}.isdisjoint(table.names)
    return table.count >= _MIN_TABLE_ROWS and has_plain_names


def _write_number(value: float) -> str:
    if not isinstance(value, int):
        text = float.__repr__(value)
        return text if isfinite(value) else _tagged("number", _FLOAT_NAMES[text])
    if abs(value) <= MAX_SAFE_INTEGER:
        return int.__repr__(value)
    # Hexadecimal, because Python limits the length of decimal conversions.
    return _tagged("bigint", f'"{int.__format__(value, "x")}"')


def _with_text_keys(value: dict[object, object]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, item in value.items():
        name = key_name(key)
        if name in fields:
            raise ValueError(f"two keys of a dict both become {name!r}; make its keys strings")
        fields[name] = item
    return fields


def _least_bytes_of(items: list[Any] | tuple[Any, ...]) -> int:
    """Rows of one type are weighed too, so that a huge table is refused without being walked."""
    size = len(items) * _MIN_ITEM_BYTES
    if len(items) < _MIN_BULK_ITEMS or len(set(map(type, items))) > 1:
        return size
    weight = _MIN_BYTES_PER_LEN.get(type(items[0]))
    return size + weight * sum(map(len, items)) if weight else size


def _are_plain_numbers(items: list[Any]) -> bool:
    """Whether all stand for themselves. No Python runs for each item, so millions are quick."""
    if not set(map(type, items)) <= {int, float, bool}:
        return False
    return max(map(abs, items)) <= MAX_SAFE_INTEGER and isfinite(sum(items))


def _tagged(kind: str, json: str) -> str:
    return f'{{"{TAG}":"{kind}","value":{json}}}'
