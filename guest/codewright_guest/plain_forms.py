"""What stands for a value that JSON has no word for, such as a date or a DataFrame."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Set
from contextlib import suppress
from itertools import chain, pairwise
from os import PathLike, fsdecode
from typing import Any

# What a schema has room for, as src/tools/schema-shape.ts describes it. None is for anything.
Shape = dict[str, Any] | None

SLICE_ITEMS = 10_000

JSON_CONSTANTS = {None: "null", True: "true", False: "false"}
# JavaScript lists the keys that are whole numbers under this first, and in rising order.
_MAX_INDEX_KEY = 2**32 - 1
_NANOSECONDS = 10**9


class Items:
    """A list that is made as it is written, since all of it at once might not fit in memory."""

    def __init__(self, items: Iterable[Any], count: int, item_bytes: int = 2) -> None:
        self.items: Iterator[Any] = iter(items)
        self.least_bytes = count * item_bytes


class Table(Items):
    """A DataFrame's records, and the columns that they are made from."""

    def __init__(self, names: list[str], columns: list[Any], count: int) -> None:
        super().__init__(_records_of(names, columns), count, sum(len(name) + 5 for name in names))
        self.names, self.columns, self.count = names, columns, count


def _records_of(names: list[str], columns: list[Any]) -> Iterator[dict[str, Any]]:
    for cells in zip(*columns, strict=True):
        yield dict(zip(names, cells, strict=True))


def is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: a class can have instances only if its module is loaded."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def plain_form(value: Any, shape: Shape = None) -> object:
    """Raises TypeError if the value has none."""
    kind = type(value)
    if kind not in _form_of_type:
        _form_of_type[kind] = _find_form(value)
    form = _form_of_type[kind]
    return form(value, shape) if form in _SHAPED else form(value)


def key_name(key: object) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    if key is None or isinstance(key, bool):
        return JSON_CONSTANTS[key]
    if isinstance(key, (int, float, bytes, tuple, frozenset)):
        return repr(_plain_key(key))
    return key_name(plain_form(key))


def _plain_key(key: object) -> object:
    if isinstance(key, tuple):
        return tuple(map(_plain_key, key))
    is_plain = key is None or type(key) in (str, int, float, bool, bytes, frozenset)
    return key if is_plain else _plain_key(plain_form(key))


def _find_form(value: Any) -> Callable[..., object]:
    for names, form in _FORMS:
        if any(is_instance(value, *name.rsplit(".", 1)) for name in names.split()):
            return form
    if hasattr(type(value), "__dataclass_fields__"):
        return _from_dataclass
    if isinstance(value, PathLike):
        return fsdecode
    if isinstance(value, MappingView):
        return lambda view: Items(view, len(view))
    if isinstance(value, Set):
        return _from_set
    if isinstance(value, Mapping):
        return dict

    advice = "list() of it" if isinstance(value, Iterator) else "data or text, or save it to a file"
    raise TypeError(f"a value of type {type(value).__name__} cannot be sent; give {advice}")


def _from_dataclass(value: Any) -> object:
    fields = sys.modules["dataclasses"].fields(value)
    return {field.name: getattr(value, field.name) for field in fields}


def _from_set(value: Any) -> object:
    with suppress(TypeError):
        return sorted(value)
    return list(value)


def _duration(nanoseconds: int) -> str:
    """In ISO 8601."""
    seconds, fraction = divmod(abs(nanoseconds), _NANOSECONDS)
    days, seconds = divmod(seconds, 86_400)
    last = f"{seconds % 60}.{fraction:09}".rstrip("0").rstrip(".")
    parts = {"H": str(seconds // 3600), "M": str(seconds // 60 % 60), "S": last}
    time = "".join(count + unit for unit, count in parts.items() if count != "0")
    body = (f"{days}D" if days else "") + (f"T{time}" if time else "")
    return f"{'-' if nanoseconds < 0 else ''}P{body or 'T0S'}"


def _from_timedelta(value: Any) -> str:
    microseconds = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
    return _duration(microseconds * 1000 + getattr(value, "nanoseconds", 0))


def _from_datetime(value: Any, shape: Shape) -> object:
    if shape and shape.get("wants") == "time" and value.tzinfo is None:
        value = sys.modules["datetime"].datetime.combine(value, value.time()).astimezone()
    return value.isoformat()


def _from_exact_number(value: Any, shape: Shape) -> object:
    """A float would round it, so it is text unless its receiver takes only numbers."""
    with suppress(TypeError, OverflowError):
        if shape and shape.get("wants") == "number":
            return float(value)
    return str(value)


def _from_sympy(value: Any, shape: Shape) -> object:
    sympy = sys.modules["sympy"]
    if value is sympy.true or value is sympy.false:
        return bool(value)
    if value.is_Integer:
        return int(value)
    if isinstance(value, (sympy.FiniteSet, sympy.Tuple)):
        return list(value)
    if isinstance(value, sympy.Dict):
        return dict(value.items())
    is_float = value.is_Number and not value.is_Rational
    if is_float and (not value.is_Float or sympy.Float(float(value)) == value):
        return float(value)
    return _from_exact_number(value, shape)


def _from_array(array: Any) -> object:
    if array.ndim == 0:
        return _from_numpy(array)
    step = max(1, SLICE_ITEMS * len(array) // max(1, array.size))
    slices = (_from_numpy(array[at : at + step]) for at in range(0, len(array), step))
    return Items(chain.from_iterable(slices), array.size)


def _from_numpy(value: Any) -> Any:
    """`tolist` alone would give nanoseconds as bare integers, and a long double as itself."""
    kind = value.dtype.kind
    if value.dtype.names and value.ndim == 0:
        return {name: value[name] for name in value.dtype.names}
    if value.dtype.names:
        return list(value)
    if kind not in "Mm":
        return (value.astype({"f": float, "c": complex}[kind]) if kind in "fc" else value).tolist()
    if value.ndim > 0:
        return [_from_numpy(item) for item in value]
    if str(value) == "NaT":
        return None
    if kind == "M":
        return str(value.astype("M8[s]") if value.dtype.name.endswith(("[h]", "[m]")) else value)

    numpy = sys.modules["numpy"]
    unit, multiple = numpy.datetime_data(value.dtype)
    count = int(value.astype("int64")) * multiple
    if unit in ("Y", "M"):
        return f"{'-' if count < 0 else ''}P{abs(count)}{unit}"
    return _duration(count * int(numpy.timedelta64(1, unit).astype("m8[ns]").astype("int64")))


def _is_default(index: Any) -> bool:
    """Whether an index only counts the rows."""
    is_range = is_instance(index, "pandas", "RangeIndex") and index.name is None
    return is_range and (index.start, index.step) == (0, 1)


def _from_frame(frame: Any, shape: Shape) -> object:
    columns = _distinct([_column_name(name) for name in frame.columns])
    values = [frame.iloc[:, at] for at in range(len(columns))]
    row = shape.get("items") if shape else None
    index = frame.index
    for level in reversed(range(0 if _is_default(index) else index.nlevels)):
        name = index.names[level]
        unnamed = "index" if index.nlevels == 1 else f"level_{level}"
        name = unnamed if name is None else _column_name(name)
        while name in columns:
            name += "_index"
        if not row or "others" in row or name in row.get("fields", ()):
            columns.insert(0, name)
            values.insert(0, index.get_level_values(level))
    return Table(columns, values, len(frame))


def _distinct(columns: list[str]) -> list[str]:
    if len(set(columns)) < len(columns):
        raise ValueError("two columns of the table have one name; rename one")
    return columns


def _column_name(name: object) -> str:
    parts = name if isinstance(name, tuple) else (name,)
    return "_".join(filter(None, map(key_name, parts)))


def _from_series(series: Any, shape: Shape) -> object:
    has_labels = not _is_default(series.index)
    takes_list = not shape or "items" in shape
    takes_object = not shape or "fields" in shape

    if shape and takes_list and not takes_object and (item := shape["items"]) is not None:
        if "fields" in item and series.dtype != object:
            return _from_frame(
                series.to_frame("value" if series.name is None else series.name), shape
            )
        holds_lists = len(series) > 0 and isinstance(series.iloc[0], (list, tuple))
        has_labels = has_labels and "items" in item and not holds_lists
    if takes_list and not has_labels:
        return Items(series, len(series))
    return _from_pairs(series, takes_list=takes_list, takes_object=takes_object)


def _from_ordered_dict(value: Any, shape: Shape) -> object:
    return _from_pairs(value, takes_list=not shape or "items" in shape, takes_object=True)


def _from_pairs(labelled: Any, *, takes_list: bool, takes_object: bool) -> object:
    """An object if that keeps every label in its place, and otherwise `[label, value]` pairs."""
    labels = labelled.keys()
    if takes_object and getattr(labels, "is_unique", True):
        is_flat = getattr(labels, "nlevels", 1) == 1
        if not takes_list or (is_flat and _keeps_order(map(key_name, labels))):
            return dict(labelled.items())
    return Items(labelled.items(), len(labelled))


def _keeps_order(names: Iterable[str]) -> bool:
    def rank(name: str) -> int:
        is_index = len(name) <= 10 and name.isdecimal() and name == str(int(name))
        return min(int(name), _MAX_INDEX_KEY) if is_index else _MAX_INDEX_KEY

    return all(one <= other for one, other in pairwise(map(rank, names)))


def _from_arrow_table(table: Any) -> object:
    _distinct(table.column_names)
    batches = table.to_batches(SLICE_ITEMS)
    return Items(chain.from_iterable(batch.to_pylist() for batch in batches), len(table))


# The first row with one of a value's classes counts.
_FORMS: list[tuple[str, Callable[..., object]]] = [
    ("pandas._libs.missing.NAType pandas._libs.tslibs.nattype.NaTType", lambda _value: None),
    ("enum.Enum", lambda member: member.value),
    ("datetime.datetime", _from_datetime),
    ("decimal.Decimal fractions.Fraction", _from_exact_number),
    ("datetime.date datetime.time", lambda value: value.isoformat()),
    ("datetime.timedelta", _from_timedelta),
    ("numpy.ndarray", _from_array),
    ("numpy.generic", _from_numpy),
    ("pandas.DataFrame", _from_frame),
    ("pandas.Series", _from_series),
    ("collections.OrderedDict", _from_ordered_dict),
    (
        "builtins.range collections.deque array.array polars.Series pandas.Index "
        "pandas.api.extensions.ExtensionArray pyarrow.Array pyarrow.ChunkedArray",
        lambda items: Items(items, len(items)),
    ),
    (
        "builtins.complex uuid.UUID datetime.tzinfo "
        "ipaddress._IPAddressBase pandas.Period pandas.Interval numpy.dtype "
        "pandas.api.extensions.ExtensionDtype polars.DataType",
        str,
    ),
    ("polars.DataFrame", lambda frame: Items(frame.iter_rows(named=True), len(frame))),
    ("pyarrow.Table", _from_arrow_table),
    ("pyarrow.Scalar", lambda scalar: scalar.as_py()),
    ("sympy.MatrixBase sympy.NDimArray", lambda matrix: matrix.tolist()),
    ("sympy.Basic", _from_sympy),
    ("pydantic.main.BaseModel", lambda model: model.model_dump(mode="json")),
    ("types.SimpleNamespace", vars),
    ("builtins.BaseException", lambda error: {"name": type(error).__name__, "message": str(error)}),
    ("builtins.str", str.__str__),
    ("builtins.int", int),
    ("builtins.float", float),
]
_SHAPED = {
    _from_frame,
    _from_series,
    _from_ordered_dict,
    _from_datetime,
    _from_exact_number,
    _from_sympy,
}
_form_of_type: dict[type, Callable[..., object]] = {}
