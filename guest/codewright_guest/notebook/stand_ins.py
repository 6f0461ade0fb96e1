# Stand-ins for what the agent's sandbox gave it. No tool is called: each gives what it gave then.
import base64
import json
import shlex
import sys
from pathlib import Path
from typing import Any, ClassVar


class ToolError(Exception):
    """A tool failed, or was not allowed to run."""


class Answered(BaseException):
    """Ends a cell in which code follows the answer."""


def final_answer(*positional: object, **keywords: object) -> object:
    (answer,) = [*positional, *keywords.values()]
    if Recorded.answer_ends_cell:
        Recorded.answer_ends_cell = False
        raise Answered(answer)
    return answer


def install_packages(*given: str | list[str]) -> None:
    names = [name for each in given for name in ([each] if isinstance(each, str) else each)]
    shell = eval("get_ipython()")
    shell.run_line_magic("pip", shlex.join(["install", *names]))


class Recorded:
    """A tool of the host's, which answers from the record of its calls."""

    answer_ends_cell = False
    tools: ClassVar[dict[str, Any]] = {"ToolError": ToolError}
    written: ClassVar[set[str]] = set()

    def __init__(self, name: str) -> None:
        self.name = name
        self.calls: list[dict[str, Any]] = []

    def __call__(self, /, *positional: object, **keywords: object) -> Any:
        def plain(value: object) -> str | None:
            """The record has a kept function as its code and cases, so that fits any call."""
            return None if callable(value) else str(value)

        def fits(call: dict[str, Any]) -> bool:
            had = self.decode(call["input"]) or {}
            given = json.loads(json.dumps([positional, keywords], default=plain))
            named = all(value in (None, had.get(name, value)) for name, value in given[1].items())
            return named and all(value is None or value in had.values() for value in given[0])

        unused = [call for call in self.calls if "used" not in call]
        call = next(filter(fits, [*unused, *reversed(self.calls)]), None)
        if not call and not unused:
            raise ToolError(f"{self.name} was never called so, and is not called from here")
        if not call:
            # The record has arguments as the tool's schema left them, which may be in another form.
            call = unused[0]
            note = f"{self.name} answers as it did for {str(call['input'])[:200]}"
            print(note, file=sys.stderr)

        call["used"] = True
        if "error" in call:
            raise ToolError(call["error"])
        for name, source in call.get("defines", {}).items():
            self.define(name, source)
        return final_answer(None) if "endsCell" in call else self.decode(call["output"])

    async def aio(self, /, *positional: object, **keywords: object) -> Any:
        return self(*positional, **keywords)

    @classmethod
    def add_call(cls, name: str, call: str) -> None:
        if name not in cls.tools:
            cls.tools[name] = globals()[name] = cls(name)
        cls.tools[name].calls.append(json.loads(call))

    @classmethod
    def define(cls, name: str, source: str) -> None:
        """A tool that is written in Python runs here, with the other tools in its reach."""
        module: dict[str, Any] = {"__name__": "__main__"}

        def tool(*positional: object, **keywords: object) -> Any:
            if name not in module:
                module.update(cls.tools)
                exec(source, module)
            return module[name](*positional, **keywords)

        async def aio(*positional: object, **keywords: object) -> Any:
            return tool(*positional, **keywords)

        vars(tool)["aio"] = aio
        # As in the run, a cell's own variable or function keeps its name.
        if globals().get(name) is cls.tools.get(name):
            globals()[name] = tool
        cls.tools[name] = tool

    @classmethod
    def attach(cls, name: str, data: str | None = None) -> str:
        """A file that was there before this notebook ran is never replaced."""
        path = Path(name)
        if data is not None and (name in cls.written or not path.exists()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(base64.b64decode(data))
            cls.written.add(name)
        elif not path.exists():
            raise FileNotFoundError(f"{name} was too large for this notebook. Give it that file")
        elif data is not None and path.read_bytes() != base64.b64decode(data):
            print(f"{name} is not as the agent had it, and is left as it is.", file=sys.stderr)
        return name

    @classmethod
    def decode(cls, value: Any) -> Any:
        if isinstance(value, list):
            return [cls.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        match value.get("$cw"), value.get("value"):
            case "bigint", digits:
                return int(str(digits), 16)
            case "number", digits:
                return float(str(digits))
            case "bytes", data:
                return base64.b64decode(str(data))
            case "file", {"name": name, "data": data}:
                return cls.attach(Path(name).name, data["value"])
            case "object", dict(fields):
                value = fields
        return {key: cls.decode(item) for key, item in value.items()}
