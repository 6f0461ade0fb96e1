"""The host's tools, as Python callables."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from .calls import Calls, ToolError
from .channel import Message

if TYPE_CHECKING:
    from inspect import Signature


class Tool:
    """Binds arguments to names. Their values are checked on the host."""

    def __init__(
        self, calls: Calls, binding: Message, define: Callable[[list[Message]], None]
    ) -> None:
        self.__name__: str = binding["name"]
        self.__qualname__ = self.__name__
        self.__doc__ = binding["description"]
        self._calls = calls
        self._parameters: dict[str, Message] = {
            each["name"]: each for each in binding["parameters"]
        }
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

    def _bind(
        self, positional: tuple[object, ...], keywords: dict[str, object]
    ) -> dict[str, object]:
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
