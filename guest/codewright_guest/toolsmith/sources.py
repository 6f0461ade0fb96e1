"""Values as the Python that makes them again, for a case's arguments and a tool's constants."""

from collections.abc import Callable, Iterable
from importlib import import_module
from math import isfinite
from pathlib import PurePath
from typing import Any

from ..plain_forms import is_instance

# Those that what is written may name.
MODULES = (
    *("collections", "datetime", "decimal", "fractions", "numpy", "pandas", "pathlib", "polars"),
    *("re", "uuid", "zoneinfo"),
)
_MAX_DEPTH = 30
_MADE_FROM_TEXT = ("decimal.Decimal", "fractions.Fraction", "uuid.UUID", "zoneinfo.ZoneInfo")


class UnwritableError(ValueError):
    """A value is too large, or of a kind that has no source."""


def value_from(source: str, names: dict[str, Any]) -> object:
    """The reverse of `Writer.write`. `names` are a tool's own, such as its classes."""
    code = compile(source.strip(), "<argument>", "eval", dont_inherit=True)
    modules = {
        name: import_module(name)
        for name in MODULES
        if f"{name}." in source and name in code.co_names
    }
    return eval(code, {**names, **modules})


class Writer:
    """Knows each type exactly, so no iterator is used up and none of a cell's code is run."""

    def __init__(self, max_chars: int, name_of: Callable[[str], str] = str) -> None:
        """`name_of` hears of each module or class that is used, and says what to call it."""
        self.room = max_chars
        self._name_of = name_of
        self._depth = 0

    def write(self, value: object) -> str:
        room = self.room
        self._depth += 1
        try:
            self._check_room(self._depth > _MAX_DEPTH and room + 1)
            source = self._write(value)
        finally:
            self._depth -= 1
        self.room = room - len(source) - 2
        self._check_room(0)
        return source

    def _check_room(self, chars: int) -> None:
        if chars > self.room:
            raise UnwritableError("it is too large")

    def _all(self, items: Iterable[object]) -> str:
        return ", ".join(map(self.write, items))

    def _call(self, path: str, /, *positional: object, **keywords: object) -> str:
        first, dot, rest = path.partition(".")
        named = [f"{name}={self.write(value)}" for name, value in keywords.items()]
        given = ", ".join([*map(self.write, positional), *named])
        return f"{self._name_of(first)}{dot}{rest}({given})"

    def _write(self, value: Any) -> str:
        kind = type(value)
        if kind in (str, bytes, list, tuple, set, frozenset, dict):
            self._check_room(len(value))
        if kind is float and not isfinite(value):
            return f'float("{value}")'
        if value is None or kind in (bool, int, float, complex, str, bytes, range):
            return repr(value)
        if kind is list:
            return f"[{self._all(value)}]"
        if kind is tuple:
            return f"({self._all(value)}{',' * (len(value) == 1)})"
        if kind in (set, frozenset):
            items = f"{{{', '.join(sorted(map(self.write, value)))}}}" if value else ""
            return items if items and kind is set else f"{kind.__name__}({items})"
        if kind is dict:
            pairs = (f"{self.write(key)}: {self.write(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"

        library = kind.__module__.partition(".")[0]
        write = {
            "__main__": self._own,
            "numpy": self._numpy,
            "pandas": self._pandas,
            "polars": self._polars,
        }
        if source := write.get(library, self._standard)(value):
            return source
        raise UnwritableError(f"a {kind.__name__} cannot be written down")

    def _standard(self, value: Any) -> str | None:
        path = f"{type(value).__module__}.{type(value).__name__}"
        if isinstance(value, PurePath):
            return self._call("pathlib.Path", str(value))
        if path in _MADE_FROM_TEXT:
            return self._call(path, str(value))
        if path.startswith("datetime."):
            text = repr(value)
            for module in ("datetime", "zoneinfo"):
                if f"{module}." in text:
                    text = text.replace(f"{module}.", f"{self._name_of(module)}.")
            return None if "<" in text else text
        if path == "re.Pattern":
            # Text patterns have the flag for Unicode, 32, without being given it.
            flags = value.flags & ~32
            return self._call("re.compile", value.pattern, *([flags] if flags else []))
        if path in ("collections.Counter", "collections.OrderedDict"):
            return self._call(path, dict(value))
        if path == "collections.defaultdict" and value.default_factory in (
            int,
            float,
            list,
            set,
            dict,
        ):
            made = f"{value.default_factory.__name__}, {self.write(dict(value))}"
            return f"{self._name_of('collections')}.defaultdict({made})"
        return None

    def _own(self, value: Any) -> str | None:
        kind = type(value)
        if is_instance(value, "enum", "Enum"):
            return self._call(kind.__name__, value.value)
        fields = getattr(kind, "__dataclass_fields__", None)
        names = (
            [name for name in fields if fields[name].init]
            if fields
            else getattr(kind, "_fields", None)
        )
        if names is None:
            return None
        return self._call(kind.__name__, **{name: getattr(value, name) for name in names})

    def _numpy(self, value: Any) -> str | None:
        if not is_instance(value, "numpy", "ndarray") and not is_instance(
            value, "numpy", "generic"
        ):
            return None
        self._check_room(value.size)
        source = self._call("numpy.array", value.tolist(), dtype=str(value.dtype))
        return source if value.ndim else f"{source}[()]"

    def _pandas(self, value: Any) -> str | None:
        name = type(value).__name__
        if name in ("NaTType", "NAType"):
            return f"{self._name_of('pandas')}.{name.removesuffix('Type')}"
        if name == "Timestamp":
            return self._call(
                "pandas.Timestamp", value.isoformat(), **({"tz": str(value.tz)} if value.tz else {})
            )
        if name in ("Timedelta", "Period"):
            return self._call(f"pandas.{name}", str(value))
        if name == "Interval":
            return self._call("pandas.Interval", value.left, value.right, value.closed)
        if name == "RangeIndex":
            return self._call(
                "pandas.RangeIndex", value.start, value.stop, value.step, name=value.name
            )

        self._check_room(getattr(value, "size", 0))
        if name == "MultiIndex":
            return self._call("pandas.MultiIndex.from_tuples", value.tolist(), names=[*value.names])
        if name.endswith("Index"):
            return self._call(
                "pandas.Index", value.tolist(), dtype=str(value.dtype), name=value.name
            )
        if name == "Series":
            index, name = self.write(value.index), self.write(value.name)
            return f"{self._column(value)}.set_axis({index}).rename({name})"
        if name == "DataFrame" and value.columns.is_unique:
            columns = ", ".join(
                f"{self.write(key)}: {self._column(each)}" for key, each in value.items()
            )
            index = self.write(value.index)
            return f"{self._name_of('pandas')}.DataFrame({{{columns}}}).set_axis({index})"
        return None

    def _column(self, series: Any) -> str:
        if series.dtype != "category":
            return self._call("pandas.Series", series.tolist(), dtype=str(series.dtype))
        categories, ordered = series.cat.categories.tolist(), series.cat.ordered
        made = self._call("pandas.Categorical", series.tolist(), categories, ordered)
        return f"{self._name_of('pandas')}.Series({made})"

    def _polars(self, value: Any) -> str | None:
        if type(value).__name__ == "DataFrame":
            return self._call("polars.DataFrame", value.get_columns())
        if type(value).__name__ != "Series":
            return None
        self._check_room(len(value))
        made, polars = (
            self._call("polars.Series", value.name, value.to_list()),
            self._name_of("polars"),
        )
        # A type that holds others is found from the values.
        return made if value.dtype.is_nested() else f"{made}.cast({polars}.{value.dtype!r})"
