"""Loads what it can of a pickle that fails. It is slow, so the usual way is tried first."""

import pickle
from collections.abc import Callable
from typing import Any, ClassVar

from .rebuild import SETTERS

# How many items of the stack each instruction works on, beside any that follow a mark.
_MAKERS = {
    pickle.STACK_GLOBAL: 2,
    pickle.REDUCE: 2,
    pickle.NEWOBJ: 2,
    pickle.NEWOBJ_EX: 3,
    pickle.FROZENSET: 0,
}
_FILLERS = {
    pickle.BUILD: 2,
    pickle.APPEND: 2,
    pickle.SETITEM: 3,
    pickle.APPENDS: 1,
    pickle.SETITEMS: 1,
    pickle.ADDITEMS: 1,
}
_TUPLES = {pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3, pickle.TUPLE: 0}
_MARKED = (pickle.FROZENSET, pickle.APPENDS, pickle.SETITEMS, pickle.ADDITEMS, pickle.TUPLE)
_RUN_CODE = (pickle.REDUCE, pickle.NEWOBJ, pickle.NEWOBJ_EX, pickle.BUILD)

_Unpickler: Any = pickle._Unpickler


def _guarded(opcode: bytes, count: int) -> Callable[["Salvager"], None]:
    perform = _Unpickler.dispatch[opcode[0]]

    def load(self: "Salvager") -> None:
        is_marked = opcode in _MARKED
        stack, depth = self.metastack[-1] if is_marked else self.stack, len(self.metastack)
        base = len(stack) - count
        operands = stack[base:] + (self.stack if is_marked else [])
        cause = next(filter(None, map(self.why_broken, operands)), None)
        if self.refusal and opcode in _RUN_CODE:
            cause = cause or self.refusal

        if not cause or opcode in _TUPLES:
            try:
                perform(self)
                if cause:
                    self.mark_broken(stack[-1], cause)
                return
            except MemoryError:
                raise
            except BaseException as error:
                cause = error

        if is_marked and len(self.metastack) == depth:
            self.pop_mark()
        if opcode == pickle.REDUCE and any(operands[0] is setter for setter in SETTERS):
            self.mark_broken(operands[1][0], cause)
        stack[base:] = [operands[0] if opcode in _FILLERS else object()]
        self.mark_broken(stack[-1], cause)

    return load


class Salvager(_Unpickler):  # type: ignore[misc]
    """Goes on past a part that fails, and marks it and all that holds it as broken."""

    dispatch: ClassVar = _Unpickler.dispatch | {
        opcode[0]: _guarded(opcode, count)
        for opcode, count in (_MAKERS | _FILLERS | _TUPLES).items()
    }

    def __init__(self, *positional: Any, **keywords: Any) -> None:
        super().__init__(*positional, **keywords)
        # While this is set, all that would run code fails with it.
        self.refusal: BaseException | None = None
        self._broken: dict[int, tuple[object, BaseException]] = {}

    def why_broken(self, value: object) -> BaseException | None:
        return self._broken.get(id(value), (None, None))[1]

    def mark_broken(self, value: object, cause: BaseException) -> None:
        self._broken.setdefault(id(value), (value, cause))
