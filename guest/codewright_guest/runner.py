"""Answers the host's requests. The messages are listed in src/sandbox/protocol.ts."""

import builtins
import sys
from collections.abc import Callable
from importlib.machinery import FileFinder
from os import _exit, write
from types import ModuleType
from typing import Any, NoReturn

from . import libraries, plots
from .calls import Calls, ToolError
from .cells import run_cell
from .channel import Channel, Message, encode_frame
from .failures import clip, describe
from .folder import Folder
from .inbox import Inbox
from .open_files import Flusher
from .policy import builtins_under
from .streams import flush_streams, open_streams
from .tools import Tool
from .toolsmith.python_tool import PythonTool
from .values import decode

MAX_VALUE_CHARS = 1024 * 1024

_ANSWER_NAMES = {"answer", "result", "value"}
_OUT_OF_MEMORY = encode_frame({"type": "out-of-memory"})


class Runner:
    """One `__main__`, and the cells that run in it."""

    def __init__(self, channel: Channel, folder: str) -> None:
        self.inbox = Inbox(channel)
        self._channel = channel
        self._calls = Calls(channel, self.inbox)
        self._folder = Folder(folder)
        self._main = ModuleType("__main__")
        self._tools: dict[str, Callable[..., Any]] = {}
        self._python_tools: list[PythonTool] = []
        self._defined_key = None
        # How many of the Python tools the kernel was opened with. The later ones are a registry's.
        self._own_tool_count = 0
        self._policy: Message = {}
        self._flusher = Flusher()
        self._has_run = False

        def final_answer(*positional: object, **keywords: object) -> NoReturn:
            """Gives the task's result and ends the cell. It takes one value."""
            given = [*positional, *keywords.values()]
            if len(given) != 1 or keywords.keys() - _ANSWER_NAMES:
                raise TypeError("final_answer takes one value; put several in a dict or a list")
            # Now, as the host gives a cell little time once it has the answer.
            plots.save_open_figures()
            self._calls.answer(given[0])

        final_answer.__qualname__ = "final_answer"
        self._final_answer = final_answer

    @property
    def is_pristine(self) -> bool:
        return not self._has_run and self._folder.is_empty

    def serve(self, request: Message, payload: bytes) -> None:
        kind = request["type"]
        if kind == "run":
            self._run(request)
        elif kind == "configure":
            self._configure(request)
        elif kind == "list-changes":
            self._channel.send({"type": "changes", "files": self._folder.take_changes()})
        else:
            self._transfer(request, payload)

    def _configure(self, request: Message) -> None:
        sys.modules["__main__"] = self._main
        sys.argv = [""]
        sys.dont_write_bytecode = True
        open_streams(only_if_closed=False)

        libraries.add_paths(request["imports"]["paths"])
        for name in request["imports"]["preload"]:
            libraries.preload(name)
        libraries.reseed(request.get("seed"))
        sys.path.insert(0, self._folder.path)
        plots.folder = self._folder.path

        tools = {
            binding["name"]: Tool(self._calls, binding, self._define)
            for binding in request["tools"]
        }
        # As builtins too, so that `del` brings back a tool whose name a cell has reused.
        for name, value in {"ToolError": ToolError, **tools}.items():
            vars(builtins).setdefault(name, value)

        namespace = vars(self._main)
        namespace["__builtins__"] = builtins_under(request["policy"])
        for binding in request["tools"]:
            # Signatures name the shapes of dicts, and a model may call such a name to make one.
            namespace.update(dict.fromkeys(binding["typeNames"], dict))
        self._tools, self._policy = {**tools}, request["policy"]
        self._define(request.get("pythonTools", []))
        self._own_tool_count = len(self._python_tools)

        self._folder.take_changes()
        self._channel.send({"type": "done"})

    def _define(self, definitions: list[Message]) -> None:
        """A name that a cell has given to something else keeps that."""
        namespace = vars(self._main)
        for definition in definitions:
            tool = PythonTool(self._calls, definition, self._policy)
            name = tool.__name__
            self._python_tools.append(tool)
            self._unbind(name)
            self._tools[name] = tool
            if namespace.setdefault(name, tool) is not tool:
                advice = f"To call the tool, `del {name}`, and it is there from the next cell on."
                print(f"Your own `{name}` hides the saved tool. {advice}", file=sys.stderr)

    def _withdraw_all_but(self, active: dict[str, int]) -> None:
        for tool in self._python_tools[self._own_tool_count :]:
            name = tool.__name__
            tool.is_withdrawn = active.get(name) != tool.version
            if tool.is_withdrawn and self._tools.get(name) is tool:
                self._unbind(name)

    def _unbind(self, name: str) -> None:
        namespace = vars(self._main)
        tool = self._tools.pop(name, None)
        if tool and namespace.get(name) is tool:
            del namespace[name]

    def _run(self, request: Message) -> None:
        open_streams(only_if_closed=True)
        finder = sys.path_importer_cache.get(self._folder.path)
        if isinstance(finder, FileFinder):
            finder.invalidate_caches()
        namespace = vars(self._main)
        namespace["final_answer"] = self._final_answer
        if "define" in request and request["define"]["key"] != self._defined_key:
            self._defined_key = request["define"]["key"]
            self._withdraw_all_but(request["define"]["active"])
            self._define(request["define"]["tools"])
        if "fileName" in request:
            namespace["__file__"] = f"{self._folder.path}/{request['fileName']}"
        for name, tool in self._tools.items():
            namespace.setdefault(name, tool)

        self._has_run = True
        self._calls.begin_cell()
        outcome = self._outcome_of(request)
        if self._calls.is_in_forked_child:
            flush_streams()
            _exit(outcome.get("exitCode", int("error" in outcome)))
        for python_tool in self._python_tools:
            python_tool.end_cell()
        self._calls.end_cell()

        flush_streams()
        self._flusher.flush()
        self._channel.send({"type": "result", **outcome, "files": self._folder.take_changes()})

    def _outcome_of(self, request: Message) -> Message:
        try:
            if entry := request.get("entry"):
                from .toolsmith.entries import ENTRIES

                self._calls.answer(ENTRIES[entry["name"]](decode(entry["input"]), self._tools))
            if request["language"] == "bash":
                from .shell import run_shell

                return run_shell(request["code"], self._folder.path, request.get("fileName"))

            try:
                value = run_cell(request["code"], f"<cell {request['number']}>", vars(self._main))
            finally:
                plots.save_open_figures()
            if value is None or self._calls.answered:
                return {}
            return {"value": clip(repr(value), MAX_VALUE_CHARS)}
        except MemoryError as error:
            # Sent first, as there may be no room left to describe the error.
            write(self._channel.outbound, _OUT_OF_MEMORY)
            return {"error": describe(error)}
        except SystemExit as error:
            if self._calls.answered or error.code in (None, 0):
                return {}
            exit_code = error.code if isinstance(error.code, int) and abs(error.code) < 2**31 else 1
            return {"error": describe(error), "exitCode": int(exit_code)}
        except BaseException as error:
            return {} if self._calls.answered else {"error": describe(error)}

    def _transfer(self, request: Message, payload: bytes) -> None:
        name = request["name"]
        try:
            if request["type"] == "read-file":
                data = self._folder.read(name, request["offset"], request["size"])
            else:
                self._folder.write(name, payload, first=request["first"], last=request["last"])
                data = b""
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            self._channel.send({"type": "failed", "reason": reason})
        else:
            self._channel.send({"type": "done"}, data)
