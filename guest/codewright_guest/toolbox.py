"""Which tools a kernel has, and their names among the cells' variables."""

import builtins
import sys
from collections.abc import Callable
from typing import Any

from .calls import Calls, ToolError
from .channel import Message
from .tools import PythonTool, Tool


class Toolbox:
    def __init__(self, calls: Calls, namespace: dict[str, Any]) -> None:
        self.tools: dict[str, Callable[..., Any]] = {}
        self._calls = calls
        self._namespace = namespace
        self._policy: Message = {}
        self._python_tools: list[PythonTool] = []
        # How many of the Python tools the kernel was opened with. The later ones are a registry's.
        self._own_count = 0
        self._defined_key = None

    def configure(self, request: Message) -> None:
        bindings, self._policy = request["tools"], request["policy"]
        self.tools = {each["name"]: Tool(self._calls, each, self._define) for each in bindings}
        # As builtins too, so that `del` brings back a tool whose name a cell has reused.
        for name, value in {"ToolError": ToolError, **self.tools}.items():
            vars(builtins).setdefault(name, value)
        for binding in bindings:
            # Signatures name the shapes of dicts, and a model may call such a name to make one.
            self._namespace.update(dict.fromkeys(binding["typeNames"], dict))

        self._define(request.get("pythonTools", []))
        self._own_count = len(self._python_tools)

    def begin_cell(self, saved: Message | None) -> None:
        """Catches up with a registry's `saved` tools, and binds each name that is free."""
        if saved and saved["key"] != self._defined_key:
            self._defined_key = saved["key"]
            self._withdraw_all_but(saved["active"])
            self._define(saved["tools"])
        for name, tool in self.tools.items():
            self._namespace.setdefault(name, tool)

    def end_cell(self) -> None:
        for tool in self._python_tools:
            tool.end_cell()

    def save(self) -> list[Message]:
        """The registry's tools that cells have found or made. A new kernel is given the others."""
        return [
            tool.definition for tool in self._python_tools[self._own_count :] if self._is_live(tool)
        ]

    def load(self, definitions: list[Message]) -> None:
        self._define([each for each in definitions if each["name"] not in self.tools])

    def find(self, name: str, version: int | None) -> object:
        tool = self.tools.get(name)
        if tool is None or getattr(tool, "version", None) != version:
            raise LookupError(f"this kernel has no tool {name}, or another version of it")
        return tool

    def _is_live(self, tool: PythonTool) -> bool:
        return self.tools.get(tool.__name__) is tool

    def _define(self, definitions: list[Message]) -> None:
        """A name that a cell has given to something else keeps that."""
        for definition in definitions:
            tool = PythonTool(self._calls, definition, self._policy)
            name = tool.__name__
            self._python_tools.append(tool)
            self._unbind(name)
            self.tools[name] = tool
            if self._namespace.setdefault(name, tool) is not tool:
                advice = f"To call the tool, `del {name}`, and it is there from the next cell on."
                print(f"Your own `{name}` hides the saved tool. {advice}", file=sys.stderr)

    def _withdraw_all_but(self, active: dict[str, int]) -> None:
        for tool in self._python_tools[self._own_count :]:
            name = tool.__name__
            tool.is_withdrawn = active.get(name) != tool.version
            if tool.is_withdrawn and self._is_live(tool):
                self._unbind(name)

    def _unbind(self, name: str) -> None:
        tool = self.tools.pop(name, None)
        if tool and self._namespace.get(name) is tool:
            del self._namespace[name]
