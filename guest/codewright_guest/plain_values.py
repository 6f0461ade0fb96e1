"""What stands for a value that JSON has no word for, such as a date or a DataFrame."""

import sys
from contextlib import suppress
from typing import Any


def count_cells(value: Any) -> int:
    """How many values an array or a table holds, found without copying it. 0 for all else."""
    kinds = (("numpy", "ndarray"), ("pandas", "DataFrame"), ("pandas", "Series"))
    return value.size if any(is_instance(value, *kind) for kind in kinds) else 0


def simplify(value: Any) -> object:
    """The nearest plain value. A class can have instances only if its module is loaded."""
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
    if (
        is_instance(series.index, "pandas", "RangeIndex")
        and not series.index.name
        and not is_counted
    ):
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
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)
