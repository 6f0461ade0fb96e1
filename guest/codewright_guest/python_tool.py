"""A tool that is written in Python, as a function in the kernel."""

import linecache
import sys
from collections.abc import Callable
from time import perf_counter
from types import ModuleType
from typing import Any

from .calls import Calls, ToolError
from .channel import Message
from .policy import builtins_under

# Each of a cell's first calls is reported as it begins and ends, so that one which is stopped
# counts too. Later ones are reported together, since a loop may make millions.
_CALLS_REPORTED_SINGLY = 100


class PythonTool:
    """Its code has a module of its own, and the restricted builtins that it was tested with."""

    def __init__(self, calls: Calls, definition: Message, policy: Message) -> None:
        self.__name__: str = definition["name"]
        self.__qualname__ = self.__name__
        self.__doc__ = definition["description"]
        self.signature: str = definition["signature"]
        self.version: int = definition["version"]
        # It is no longer the registry's active version. A cell may still hold it by another name.
        self.is_withdrawn = False
        # Its module's names, once that has been run.
        self.namespace: dict[str, Any] = {}
        self._calls = calls
        self.definition = definition
        self._policy = {**policy, "builtins": "restricted"}
        self._function: Callable[..., Any] | None = None
        self._calls_in_cell = 0
        self._unreported = {"calls": 0, "failures": 0, "ms": 0.0}

    def __call__(self, /, *positional: object, **keywords: object) -> Any:
        if self.is_withdrawn:
            raise ToolError(f"version {self.version} of {self.__name__} was deleted or replaced")
        self._calls_in_cell += 1
        is_single = self._calls_in_cell <= _CALLS_REPORTED_SINGLY
        self._unreported["calls"] += 1
        if is_single:
            self._report(is_inside=True)

        started = perf_counter()
        try:
            return self.__wrapped__(*positional, **keywords)
        except Exception:
            self._unreported["failures"] += 1
            raise
        finally:
            self._unreported["ms"] += (perf_counter() - started) * 1000
            if is_single:
                self._report(is_inside=False)

    async def aio(self, /, *positional: object, **keywords: object) -> Any:
        """For code that treats all tools alike. It runs to its end before anything else does."""
        return self(*positional, **keywords)

    def __repr__(self) -> str:
        return f"<tool {self.signature}>"

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """The function itself. Its module is run when it is first needed."""
        self._function = self._function or self._load()
        return self._function

    def end_cell(self) -> None:
        if self._unreported["calls"]:
            self._report(is_inside=False)
        self._calls_in_cell = 0

    def _load(self) -> Callable[..., Any]:
        source, filename = self.definition["source"], f"<tool {self.__name__}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        module = sys.modules[filename] = ModuleType(filename)
        vars(module)["__builtins__"] = builtins_under(self._policy)
        exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
        self.namespace = vars(module)
        function: Callable[..., Any] = self.namespace[self.__name__]
        return function

    def _report(self, *, is_inside: bool) -> None:
        counts, self._unreported = self._unreported, {"calls": 0, "failures": 0, "ms": 0.0}
        which = {"name": self.__name__, "version": self.version}
        self._calls.tell({"type": "tool-use", **which, **counts, "isInside": is_inside})
