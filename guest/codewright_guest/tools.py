"""A kernel's tools as Python callables: the host's, and those that are written in Python."""

import ast
import builtins
import sys
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from . import display, libraries
from .calls import Calls, ToolError
from .channel import Message
from .saved_tools import PythonTool

if TYPE_CHECKING:
    from inspect import Signature

    from .toolsmith.keeping import Keeper


class Tool:
    """Binds arguments to names. Their values are checked on the host."""

    def __init__(
        self, calls: Calls, binding: Message, define: Callable[[list[Message]], None]
    ) -> None:
        self.__name__: str = binding["name"]
        self.__qualname__ = self.__name__
        self.__doc__ = binding["description"]
        self._calls = calls
        self._parameters = {each["name"]: each for each in binding["parameters"]}
        self._names_by_key = {each["key"]: each["name"] for each in binding["parameters"]}
        self._takes_any_keyword: bool = binding["takesAnyKeyword"]
        self._ends_cell: bool = binding.get("endsCell", False)
        self._define = define if binding.get("definesTools") else None

    def __call__(self, /, *positional: object, **keywords: object) -> Any:
        return self._finish(self._calls.call(self.__name__, self._bind(positional, keywords)))

    def aio(self, /, *positional: object, **keywords: object) -> Coroutine[Any, Any, Any]:
        """The same call as an awaitable, so that `asyncio.gather` can make several at once."""
        return self._call_async(self._bind(positional, keywords))

    def __repr__(self) -> str:
        return f"<tool {self.__name__}({', '.join(self._parameters)})>"

    @property
    def __signature__(self) -> "Signature":
        from inspect import Parameter, Signature

        parameters = [
            Parameter(
                name,
                Parameter.POSITIONAL_OR_KEYWORD,
                default=Parameter.empty if parameter["required"] else ...,
            )
            for name, parameter in self._parameters.items()
        ]
        if self._takes_any_keyword:
            parameters.append(Parameter("kwargs", Parameter.VAR_KEYWORD))
        return Signature(parameters)

    async def _call_async(self, arguments: dict[str, object]) -> Any:
        from .event_loop import call_tool

        return self._finish(await call_tool(self._calls, self.__name__, arguments))

    def _finish(self, result: Any) -> Any:
        if self._ends_cell:
            self._calls.answer(None)
        if self._define:
            self._define(result["define"])
            return result["value"]
        return result

    def _bind(self, positional: tuple[object, ...], keywords: Message) -> Message:
        if len(positional) > len(self._parameters):
            raise self._misuse(f"got {len(positional)} positional arguments")

        given = dict(zip(self._parameters, positional, strict=False))
        for keyword, value in keywords.items():
            # `send(**record)` may spell a name as the schema does: "from" for `from_`.
            name = self._names_by_key.get(keyword, keyword)
            if name in given:
                raise self._misuse(f"got two values for '{name}'")
            if name not in self._parameters and not self._takes_any_keyword:
                raise self._misuse(f"has no argument '{name}'")
            given[name] = value

        arguments = {}
        for name, value in given.items():
            parameter = self._parameters.get(name)
            if parameter is None:
                arguments[name] = value
            elif value is not None or parameter["required"] or parameter["nullable"]:
                arguments[parameter["key"]] = value
        return arguments

    def _misuse(self, problem: str) -> ToolError:
        accepted = [*self._parameters, *(["any keyword"] if self._takes_any_keyword else [])]
        return ToolError(f"{self.__name__} {problem}. It takes: {', '.join(accepted) or 'nothing'}")


class CreateTool(Tool):
    """Given a function in place of a request, it sends that function's code and calls."""

    keep: Callable[[Any, list[str]], Message]

    def _bind(self, positional: tuple[object, ...], keywords: Message) -> Message:
        arguments = super()._bind(positional, keywords)
        if callable(function := arguments.get("request")):
            arguments["request"] = self.keep(function, arguments.pop("packages", []))
        return arguments


class Toolbox:
    """Which tools a kernel has, and their names among the cells' variables."""

    def __init__(self, calls: Calls, namespace: dict[str, Any]) -> None:
        self.tools: dict[str, Callable[..., Any]] = {}
        self._calls = calls
        self._namespace = namespace
        self._policy: Message = {}
        self._python_tools: list[PythonTool] = []
        # How many of the Python tools the kernel was opened with. The later ones are a registry's.
        self._own_count = 0
        self._defined_key = None
        self._is_restored = False
        self._keeper: Keeper | None = None
        self._creator: CreateTool | None = None

    def configure(self, request: Message) -> None:
        bindings, self._policy = request["tools"], request["policy"]
        self.tools = {each["name"]: Tool(self._calls, each, self._define) for each in bindings}
        for binding in bindings:
            if binding["name"] == "create_tool" and binding.get("definesTools"):
                self._creator = self.tools["create_tool"] = CreateTool(
                    self._calls, binding, self._define
                )
                self._creator.keep = lambda *given: self._open_keeper().keep(*given)
        self._calls.shapes = {each["name"]: each.get("shape") for each in bindings}
        # As builtins too, so that `del` brings back a tool whose name a cell has reused.
        for name, value in {
            "ToolError": ToolError,
            "display": display.display,
            "__watched__": self._watched,
            **self.tools,
        }.items():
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

    def watch(self, tree: ast.Module) -> None:
        """Where functions may be kept, a cell's calls to them are noted. Most cells have none."""
        defines = self._creator and any(isinstance(node, ast.FunctionDef) for node in tree.body)
        if defines or (self._creator and (self._keeper or self._is_restored)):
            self._open_keeper().watch(tree)

    def end_cell(self) -> None:
        for tool in self._python_tools:
            tool.end_cell()

    def save(self) -> list[Message]:
        """The registry's tools that cells have found or made. A new kernel is given the others."""
        return [
            tool.definition for tool in self._python_tools[self._own_count :] if self._is_live(tool)
        ]

    def load(self, definitions: list[Message]) -> None:
        self._is_restored = True
        self._define([each for each in definitions if each["name"] not in self.tools])

    def find(self, name: str, version: int | None) -> object:
        tool = self.tools.get(name)
        if tool is None or getattr(tool, "version", None) != version:
            raise LookupError(f"this kernel has no tool {name}, or another version of it")
        return tool

    def _open_keeper(self) -> "Keeper":
        if not self._keeper:
            with libraries.hiding(display.folder):
                from .toolsmith.keeping import Keeper

            self._keeper = Keeper(self._calls, self._namespace, self.tools)
        return self._keeper

    def _watched(self, function: object) -> object:
        return self._keeper.watched(function) if self._keeper else function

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
            if self._namespace.setdefault(name, tool) is not tool and not definition.get("isKept"):
                advice = f"To call the tool, `del {name}`, and it is there from the next cell on."
                print(f"Your own `{name}` hides the saved tool. {advice}", file=sys.stderr)

    def _withdraw_all_but(self, active: dict[str, int]) -> None:
        for tool in self._python_tools[self._own_count :]:
            name = tool.__name__
            parts = [tool.definition, *tool.definition.get("needs", ())]
            tool.is_withdrawn = any(active.get(each["name"]) != each["version"] for each in parts)
            if tool.is_withdrawn and self._is_live(tool):
                self._unbind(name)

    def _unbind(self, name: str) -> None:
        tool = self.tools.pop(name, None)
        if tool and self._namespace.get(name) is tool:
            del self._namespace[name]
