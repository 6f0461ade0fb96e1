"""A call that was really made, as a test case: its arguments, files and calls to the host."""

import os
from ast import literal_eval
from collections.abc import Iterator
from contextlib import suppress
from dis import get_instructions
from os.path import isdir
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from ..calls import Overheard
from ..channel import Message
from ..values import decode, encode_plain
from .cases import as_fields
from .sources import UnwritableError, Writer

# The most that one may hold.
MAX_BYTES = 1_000_000
_MAX_FILES, _MAX_DEPTH = 50, 2
# These reach beyond a mock, or change what is saved.
_UNMOCKED = ("http_request", "install_packages", "create_tool", "search_tools")


def unwrapped(function: Any) -> Any:
    """What is under its decorators."""
    return unwrapped(function.__wrapped__) if hasattr(function, "__wrapped__") else function


class Sample:
    """Its files are those that an argument names, or the function's code or constants."""

    def __init__(
        self, function: Any, positional: tuple[object, ...], keywords: Message, writer: Writer
    ) -> None:
        code = unwrapped(function).__code__
        names = code.co_varnames[: code.co_argcount]
        given = {**dict(zip(names, positional, strict=False)), **keywords}
        given = {name: _made_relative(value) for name, value in given.items()}

        self.writer = writer
        self.arguments = {name: self.writer.write(value) for name, value in given.items()}
        self._paths = {*_paths_in([*given.values(), *_values_used_by(unwrapped(function))])}
        self.files = self._read_files()
        self._folders = {
            each for path in self._paths for each in (path, path.parent) if isdir(each)
        }

    def files_written(self) -> dict[str, str | bool]:
        """A file that is no text often has the time in it, so it need only be there."""
        now = self._read_files()
        written = {name: data for name, data in now.items() if self.files.get(name) != data}
        # A case has no empty folders, and the function may count on the one that it wrote to.
        for folder in {Path(name).parent for name in written} & self._folders - {Path()}:
            if not any(folder in Path(name).parents for name in self.files):
                self.files[f"{folder.as_posix()}/.keep"] = ""
        return {name: isinstance(data, bytes) or data for name, data in written.items()}

    def mocks_for(self, overheard: Overheard) -> Message:
        """The case's `mocks` and `calls`."""
        mocks: Message = {}
        if overheard.is_partial:
            raise UnwritableError("it made too many tool calls")
        for name, _, reply in overheard.calls:
            if name in _UNMOCKED or "raises" in mocks.get(name, ()) or not reply:
                raise UnwritableError(f"its calls to {name} cannot be mocked")
            if "error" not in reply:
                result = decode(reply["value"])
                self.writer.write(result)
                mocks.setdefault(name, {"returnsInTurn": []})["returnsInTurn"].append(result)
            elif mocks.setdefault(name, {"raises": reply["error"]}).keys() != {"raises"}:
                raise UnwritableError(f"its calls to {name} cannot be mocked")
        calls = [{"tool": name, "input": _plain_part(given)} for name, given, _ in overheard.calls]
        return {"mocks": mocks, "calls": calls} if calls else {}

    def _read_files(self) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {}
        room = self.writer.room
        for path in sorted({each for named in self._paths for each in _files_at(named)}):
            room -= path.stat().st_size
            if room < 0 or len(files) == _MAX_FILES:
                raise UnwritableError("its files are too large or too many")
            data = files[path.as_posix()] = path.read_bytes()
            with suppress(UnicodeDecodeError):
                files[path.as_posix()] = data.decode()
        return files


def as_case(arguments: dict[str, str], files: Message, signature: str) -> Message:
    """Arguments that are plain data become `input`, which is easier to read."""
    plain = {}
    for name, source in arguments.items():
        with suppress(ValueError, SyntaxError):
            plain[name] = literal_eval(source)
    case = as_fields(plain, signature)
    literals = {name: source for name, source in arguments.items() if name not in case["input"]}
    parts = {"literals": literals, "files": files}
    return {"input": case["input"], **{name: part for name, part in parts.items() if part}}


def sample_of(
    function: Any, signature: str, call: tuple[Any, Message], overheard: Overheard, raised: str
) -> str:
    """A saved tool's call that has ended, as an encoded case. It expects only what it `raised`."""
    sample = Sample(function, *call, Writer(MAX_BYTES))
    case = as_case(sample.arguments, sample.files, signature) | sample.mocks_for(overheard)
    return encode_plain(case | ({"raises": raised} if raised else {}))


def _plain_part(arguments: Message) -> Message:
    return {
        name: value for name, value in arguments.items() if type(value) in (str, int, float, bool)
    }


def _made_relative(value: object) -> object:
    """A test's working folder may be at another path."""
    if isinstance(value, str | Path) and str(value).startswith(os.getcwd() + os.sep):
        return type(value)(str(value)[len(os.getcwd()) + 1 :])
    return value


def _values_used_by(function: FunctionType) -> Iterator[object]:
    """Its defaults, its module's constants and its texts with a dot, and those of its helpers."""
    module, seen = function.__globals__, {function.__name__}
    pending: list[object] = [function]
    for each in pending:
        if isinstance(each, CodeType):
            loads = [step for step in get_instructions(each) if step.opname == "LOAD_GLOBAL"]
            names = {step.argval for step in loads} - seen
            seen |= names
            pending += [module.get(name) for name in names]
            pending += [
                constant
                for constant in each.co_consts
                if type(constant) is CodeType
                or (type(constant) is str and "." in constant.strip("."))
            ]
        elif type(each) is FunctionType or type(each).__name__ == "_lru_cache_wrapper":
            inner = unwrapped(each)
            if getattr(inner, "__globals__", None) is module:
                defaults = [*(inner.__defaults__ or ()), *(inner.__kwdefaults__ or {}).values()]
                pending += [inner.__code__, *(value for value in defaults if not callable(value))]
        else:
            yield each


def _paths_in(values: Any, depth: int = 0) -> Iterator[Path]:
    for value in values:
        if type(value) in (list, tuple, dict) and len(value) <= _MAX_FILES and depth < _MAX_DEPTH:
            yield from _paths_in(value.values() if type(value) is dict else value, depth + 1)
        elif isinstance(value, str | Path) and 0 < len(str(value)) < 500:
            path = Path(value)
            if path.parts and not path.is_absolute() and ".." not in path.parts:
                yield path


def _files_at(path: Path) -> Iterator[Path]:
    """The file, or the first of those in the folder or that match the pattern."""
    with suppress(OSError, ValueError):
        is_pattern = "*" in path.name and path.suffix
        found = (
            Path().glob(str(path)) if is_pattern else path.rglob("*") if path.is_dir() else [path]
        )
        files = (each for each in found if each.is_file())
        yield from (each for _, each in zip(range(_MAX_FILES + 1), files, strict=False))
