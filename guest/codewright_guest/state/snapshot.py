"""Answers `save` and `load`. A state is an index, in lines of JSON, and the chunks it names."""

import _io
import builtins
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from errno import EFBIG, ENOSPC, EROFS
from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any
from zlib import crc32

from .. import installs
from ..channel import Channel, Message, from_json, to_json
from . import files, rebuild, settings
from .chunks import Sink, Source
from .variables import VariableSaver, load_variables, reason_of

if TYPE_CHECKING:
    from ..runner import Origins
    from ..tools import Toolbox

# The index is cut after about one line in this many, chosen by their text, so that a change to one
# line leaves the other chunks as they were.
_LINES_TO_A_CHUNK = 32
_LONG_LINE_CHARS = 2048
_RUNNER_NAMES = ("__builtins__", "__warningregistry__", "__annotate__", "__loader__", "__spec__")


class Snapshots:
    def __init__(
        self, channel: Channel, namespace: dict[str, Any], toolbox: "Toolbox", origins: "Origins"
    ) -> None:
        self._channel = channel
        self._namespace = namespace
        self._toolbox = toolbox
        self._origins = origins
        self._variables = VariableSaver(namespace)
        self._files = files.FileSaver()

    def list_variables(self) -> list[str]:
        """Each name and type. No method of a value is called, as it could do anything."""
        return [
            f"{name[:80]} ({type.__getattribute__(type(value), '__name__')[:80]})"
            for name, value in self._own_variables().items()
            if not name.startswith("_")
        ]

    def save(self, request: Message) -> Message:
        sink, origins = Sink(self._channel, request), self._origins
        variables = self._own_variables()
        modules = {name: value.__name__ for name, value in variables.items() if _is_module(value)}
        others = {name: value for name, value in variables.items() if name not in modules}
        parts, dropped = self._variables.save(others, sink, request["maxVariableBytes"])

        head = {
            "roots": origins.folders,
            "modules": modules,
            "submodules": _submodules_of(modules),
            "tools": self._toolbox.save(),
            "process": settings.save_changes(origins.environment, origins.paths),
        }
        lines = [head, *settings.save_library_settings(sink, self._namespace), *parts]
        self._files.begin(request["maxFileBytes"])
        for root, path in origins.folders.items():
            if root == "work" and origins.has_workspace:
                continue
            lines += ({"root": root, **entry} for entry in self._files.save(path, sink, dropped))

        index = _put_lines(lines, sink)
        named = [each for line in lines for each in line.get("hashes", ())] + files.hashes_in(lines)
        held_bytes = max(self._variables.saved_bytes, origins.grown_bytes())
        return {
            "type": "saved",
            "index": index,
            "chunks": list(dict.fromkeys(named)),
            "dropped": _listed(dropped),
            "folder": origins.folders.get("work", origins.folders["tmp"]),
            "installs": installs.done,
            "memoryBytes": held_bytes + self._files.saved_bytes,
        }

    def load(self, request: Message) -> Message:
        source = Source(self._channel, request)
        try:
            text = source.read(request["index"]).decode()
            lines = [from_json(line) for line in text.splitlines()]
            if request["part"] == "variables":
                dropped = self._load_variables(lines, source, request.get("installed", []))
                return {"type": "loaded", "dropped": _listed(dropped)}
            for root, path in self._origins.folders.items():
                entries = [each for each in lines if each.get("root") == root]
                if root == "work" and self._origins.has_workspace:
                    entries = files.beside(path, entries)
                files.restore(path, entries, source)
            return {"type": "loaded", "dropped": []}
        except MemoryError:
            return {"type": "failed", "reason": "its variables need more than limits.memoryMb"}
        except OSError as error:
            is_full = error.errno in (ENOSPC, EFBIG)
            reason = "its files need more than limits.diskMb" if is_full else reason_of(error)
            return {"type": "failed", "reason": reason}
        finally:
            source.settle()

    def _load_variables(
        self, lines: list[Message], source: Source, installed: list[Message]
    ) -> dict[str, str]:
        head = lines[0]
        settings.load_changes(head["process"], lambda path: self._relocate(path, head["roots"]))
        for each in installed:
            installs.activate(each["install"], each["path"])
        self._toolbox.load(head["tools"])
        rebuild.find_tool = self._toolbox.find
        self._variables.large = {name: [] for line in lines for name in line.get("large", ())}

        dropped = {}
        with _no_writes_under(self._origins.working_folder):
            for name, module in head["modules"].items():
                source.announce(name)
                try:
                    if name in (source.skip or ()):
                        raise ImportError("importing it crashed Python, or took too long")
                    self._namespace[name] = import_module(module)
                    for submodule in head["submodules"].get(module, ()):
                        with suppress(Exception):
                            import_module(submodule)
                except BaseException as error:
                    dropped[name] = reason_of(error)
            dropped |= load_variables(lines, self._namespace, source)
        # Last, as importing a module or loading a value may draw random numbers.
        settings.load_library_settings(lines, source)
        return dropped

    def _own_variables(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in list(self._namespace.items())
            if isinstance(name, str) and not self._is_given(name, value)
        }

    def _is_given(self, name: str, value: object) -> bool:
        if name == "final_answer":
            return getattr(value, "__module__", "") == "codewright_guest.runner"
        return name in _RUNNER_NAMES or self._toolbox.tools.get(name, self) is value

    def _relocate(self, path: str, old_roots: dict[str, str]) -> str:
        """Where kernels share a file system, a fork cannot have the folders of its original."""
        for root, old in old_roots.items():
            if f"{path}/".startswith(f"{old}/"):
                return self._origins.folders.get(root, old) + path[len(old) :]
        return path


def _listed(dropped: dict[str, str]) -> list[Message]:
    return [{"name": name, "reason": reason} for name, reason in dropped.items()]


def _is_module(value: object) -> bool:
    is_one = issubclass(type(value), ModuleType)
    return is_one and sys.modules.get(getattr(value, "__name__", "")) is value


def _submodules_of(modules: dict[str, str]) -> dict[str, list[str]]:
    """`import scipy.stats` binds only `scipy`."""
    loaded = [name for name in list(sys.modules) if "._" not in name]
    return {
        module: [name for name in loaded if name.startswith(f"{module}.")]
        for module in modules.values()
    }


def _put_lines(lines: list[Message], sink: Sink) -> list[str]:
    hashes: list[str] = []
    held: list[bytes] = []
    for number, line in enumerate(lines, 1):
        held.append(text := f"{to_json(line)}\n".encode())
        is_last = number == len(lines) or len(text) > _LONG_LINE_CHARS
        if is_last or crc32(text) % _LINES_TO_A_CHUNK == 0:
            hashes += sink.put(b"".join(held), is_text=True)
            held.clear()
    return hashes


@contextmanager
def _no_writes_under(folder: str) -> Iterator[None]:
    """Loading runs the code of a cell and of its modules, which may open a file to write it."""
    is_loading, inside = True, os.path.join(folder, "")

    def guarded(opener: Any, writes: Callable[[Any], object], keyword: str) -> Any:
        @wraps(opener)
        def open_to_read(*given: Any, **named: Any) -> Any:
            path: Any = given[0] if given else named.get("file", named.get("path"))
            how = given[1] if len(given) > 1 else named.get(keyword)
            # A module that is imported meanwhile may keep this function.
            is_write = is_loading and how and writes(how) and not isinstance(path, int)
            if is_write and os.path.realpath(os.fsdecode(path)).startswith(inside):
                raise OSError(EROFS, "loading it would write to a file", path)
            return opener(*given, **named)

        return open_to_read

    plain, low_level = io.open, os.open
    for module in (builtins, io, _io):
        vars(module)["open"] = guarded(plain, set("wax+").intersection, "mode")
    os.open = guarded(low_level, lambda flags: flags & (os.O_WRONLY | os.O_RDWR), "flags")
    try:
        yield
    finally:
        is_loading = False
        vars(builtins)["open"] = vars(io)["open"] = vars(_io)["open"] = plain
        os.open = low_level
