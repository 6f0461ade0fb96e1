"""A DataFrame's columns, each written at once. src/kernel/tables.ts makes the records from them."""

import sys
from binascii import b2a_base64
from collections.abc import Iterator
from typing import Any

from .channel import to_json
from .plain_forms import SLICE_ITEMS, Shape

# The longest float in a record, with its comma, and what the tag of one that is not finite adds.
_FLOAT_BYTES = 25
_TAG_BYTES = 12
_MAX_SAFE_INTEGER = 2**53 - 1


def pack_floats(column: Any) -> tuple[str, int] | None:
    """Their bits, as digits are slow to write, and the most that they would take as digits."""
    if _kind_of(column) != "f":
        return None
    numpy = sys.modules["numpy"]
    floats = numpy.ascontiguousarray(column.to_numpy(), "<f8")
    tagged = len(floats) - int(numpy.isfinite(floats).sum())
    text = b2a_base64(floats.data, newline=False).decode()
    return f'"{text}"', len(floats) * _FLOAT_BYTES + tagged * _TAG_BYTES


def slices_of(column: Any) -> Iterator[Any]:
    rows = getattr(column, "iloc", column)
    return (rows[at : at + SLICE_ITEMS] for at in range(0, len(column), SLICE_ITEMS))


def write_plain(cells: Any, shape: Shape) -> str | None:
    """The cells as JSON with commas between, if that needs no Python to run for each."""
    kind = _kind_of(cells)
    if kind == "M":
        return None if shape and shape.get("wants") == "time" else _write_times(cells.to_numpy())
    if kind in ("i", "u"):
        numbers = cells.to_numpy()
        is_plain = max(int(numbers.max()), -int(numbers.min())) <= _MAX_SAFE_INTEGER
        return to_json(numbers.tolist())[1:-1] if is_plain else None

    items = cells.tolist()
    kinds = set(map(type, items))
    # Long texts are left to a writer that stops at the limit.
    if kinds == {bool} or (kinds == {str} and sum(map(len, items)) <= 100 * SLICE_ITEMS):
        return to_json(items)[1:-1]
    return None


def _kind_of(column: Any) -> str | None:
    """None for pandas' own types, which may have a time zone or a missing value of their own."""
    dtype = column.dtype
    is_numpys = isinstance(dtype, sys.modules["numpy"].dtype) and dtype.itemsize <= 8
    return dtype.kind if is_numpys else None


def _write_times(times: Any) -> str | None:
    """As `Timestamp.isoformat` has them: with no fraction, six digits of it, or nine."""
    numpy = sys.modules["numpy"]
    if numpy.isnat(times).any():
        return None
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[
        numpy.datetime_data(times.dtype)[0]
    ]
    seconds, parts = numpy.divmod(times.astype("i8"), per_second)
    # The years 1 to 9999.
    if seconds.min() < -62_135_596_800 or seconds.max() > 253_402_300_799:
        return None

    texts = seconds.astype("M8[s]").astype("S19").tolist()
    if parts.any():
        texts = [
            text + (b".%09d" % ns if ns % 1000 else b".%06d" % (ns // 1000)) if ns else text
            for text, ns in zip(texts, (parts * (10**9 // per_second)).tolist(), strict=True)
        ]
    return (b'"%s"' % b'","'.join(texts)).decode()
