"""A registry's tool in a kernel: loading its code, and telling the host how its calls went."""

import builtins
import linecache
import sys
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from types import ModuleType
from typing import Any

from . import display, libraries
from .calls import Calls, Overheard, ToolError
from .channel import Message
from .policy import builtins_under

# Each of a cell's first calls is reported as it begins and ends, so that one which is stopped
# counts too. Later ones are reported together, since a loop may make millions.
_CALLS_REPORTED_SINGLY = 100
# A few calls that fail or are slow are reported whole, for a later version to be tried on.
_SAMPLES_IN_A_CELL, _SLOW_MS = 3, 100.0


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
        self.definition = definition
        self._calls, self._policy = calls, policy
        self._function: Callable[..., Any] | None = None
        self._calls_in_cell = self._samples_in_cell = 0
        self._slow_ms = _SLOW_MS
        self._unreported = {"calls": 0, "failures": 0, "ms": 0.0}

        # The saved tools that it calls, itself or through others. No cell sees these.
        self._needed = {
            each["name"]: PythonTool(calls, each, policy) for each in definition.get("needs", ())
        }
        self._visible = self._needed
        for tool in self._needed.values():
            tool._visible = self._needed

    def __call__(self, /, *positional: object, **keywords: object) -> Any:
        if self.is_withdrawn:
            raise ToolError(f"version {self.version} of {self.__name__} was deleted or replaced")
        self._calls_in_cell += 1
        is_single = self._calls_in_cell <= _CALLS_REPORTED_SINGLY
        self._unreported["calls"] += 1
        if is_single:
            self._report(is_inside=True)

        raised = ""
        started = perf_counter()
        try:
            with Overheard(self._calls) as overheard:
                return self.__wrapped__(*positional, **keywords)
        except Exception as error:
            self._unreported["failures"] += 1
            raised = type(error).__name__
            raise
        finally:
            took_ms = (perf_counter() - started) * 1000
            self._unreported["ms"] += took_ms
            if is_single:
                self._report(is_inside=False)
            if raised or took_ms > self._slow_ms:
                self._slow_ms = max(self._slow_ms, 2 * took_ms)
                self._report_sample((positional, keywords), overheard, raised)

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
        self._calls_in_cell = self._samples_in_cell = 0
        for tool in self._needed.values():
            tool.end_cell()

    def _load(self) -> Callable[..., Any]:
        self._install_packages()
        source, filename = self.definition["source"], f"<tool {self.__name__}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        module = sys.modules[filename] = ModuleType(filename)

        names = builtins_under({**self._policy, "builtins": "restricted"})
        assert isinstance(names, dict)
        if self._policy.get("builtins") != "restricted":
            names["open"] = builtins.open
        vars(module)["__builtins__"] = names | self._visible
        exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
        self.namespace = vars(module)
        function: Callable[..., Any] = self.namespace[self.__name__]
        return function

    def _install_packages(self) -> None:
        install, packages = vars(builtins).get("install_packages"), self.definition.get("packages")
        if install and packages:
            with libraries.hiding(display.folder):
                from .toolsmith.packages import missing_among

                missing = missing_among(packages)
            if missing:
                install(missing)

    def _report(self, *, is_inside: bool) -> None:
        counts, self._unreported = self._unreported, {"calls": 0, "failures": 0, "ms": 0.0}
        which = {"name": self.__name__, "version": self.version}
        self._calls.tell({"type": "tool-use", **which, **counts, "isInside": is_inside})

    def _report_sample(self, call: Any, overheard: Overheard, raised: str) -> None:
        """One that cannot be written down is only counted. A draft has no version yet."""
        self._samples_in_cell += 1
        if self._samples_in_cell > _SAMPLES_IN_A_CELL or not self._function or not self.version:
            return
        with suppress(Exception), libraries.hiding(display.folder):
            from .toolsmith.samples import sample_of

            sample = sample_of(self._function, self.signature, call, overheard, raised)
            which = {"name": self.__name__, "version": self.version}
            self._calls.tell({"type": "tool-sample", **which, "call": sample})
