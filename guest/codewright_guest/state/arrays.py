"""NumPy's arrays and pandas' tables, saved so that they share memory as they did before.

Pickle alone would copy each view, so a state could need many times its memory to load. It would
also leave two tables with one column object between them, and pandas would write through that.
"""

import sys
from collections.abc import Callable
from copyreg import __newobj__  # type: ignore[attr-defined]
from typing import Any

from ..plain_forms import is_instance
from . import rebuild


class ArrayReducers:
    """For one pickle."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        # By id, the arrays to save as views, with the owners of their memory.
        self._owners: dict[int, Any] = {}
        self._has_looked = False
        # By an owner's id. Each is empty, and is what its tables find each other by as they load.
        self._sharers: dict[int, list[object]] = {}

    def reducer_for(self, sample: object) -> Callable[[Any], Any] | None:
        numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
        kind = type(sample)
        if kind is getattr(numpy, "ndarray", None):
            return self._reduce_array
        if kind in (getattr(pandas, "DataFrame", None), getattr(pandas, "Series", None)):
            return self._reduce_table
        if is_instance(sample, "pandas._libs.internals", "Block"):
            # Its `__reduce_ex__` would copy a slice of several columns.
            return lambda block: block.__reduce__()
        if is_instance(sample, "pandas.arrays", "ArrowExtensionArray"):
            # Its own way copies all of its data, at every save.
            return lambda array: (__newobj__, (kind,), vars(array), None, None, rebuild.update_vars)
        return None

    def _reduce_array(self, array: Any) -> Any:
        if not self._has_looked:
            self._has_looked = True
            self._find_shared_variables(type(array))
        if (owner := self._owners.get(id(array))) is not None:
            offset = array.__array_interface__["data"][0] - owner.__array_interface__["data"][0]
            layout = (array.shape, array.dtype, offset, array.strides)
            return rebuild.view, (owner, *layout, array.flags.writeable)
        if array.dtype.kind in "Mm":
            # NumPy would copy these into the pickle, where they are costly to save and to load.
            return type(array).view, (array.view("i8"), array.dtype)
        return NotImplemented

    def _find_shared_variables(self, array_type: type) -> None:
        groups: dict[int, dict[int, Any]] = {}
        for array in list(self._namespace.values()):
            if type(array) is array_type and (owner := _owner_of(array)) is not None:
                groups.setdefault(id(owner), {})[id(array)] = owner
        for owner_id, group in groups.items():
            if len(group) > 1:
                self._owners |= {key: owner for key, owner in group.items() if key != owner_id}

    def _reduce_table(self, table: Any) -> Any:
        # A slice has array objects of its own, so it shares only what is arranged here.
        twin = table.iloc[0 : len(table)]
        groups: list[list[object] | None] = []
        for block in twin._mgr.blocks:
            is_plain = type(block.values) is sys.modules["numpy"].ndarray and hasattr(block, "refs")
            owner = _owner_of(block.values) if is_plain else None
            if owner is None or owner is block.values:
                groups.append(None)
            else:
                self._owners[id(block.values)] = owner
                groups.append(self._sharers.setdefault(id(owner), []))
        make, arguments, state, *_ = twin.__reduce_ex__(5)
        return make, arguments, (state, groups), None, None, rebuild.fill_table


def _owner_of(array: Any) -> Any:
    """The array whose memory this one sees, if a view of that can be made again."""
    owner = array.base if type(array.base) is type(array) else array
    return owner if owner.flags.forc and array.size and not owner.dtype.hasobject else None
