"""Answers the host's requests. The messages are listed in src/sandbox/protocol.ts."""

import builtins
import sys
from importlib.machinery import FileFinder
from os import write
from types import ModuleType
from typing import NoReturn

from .calls import Calls, ToolError
from .cells import run_cell
from .channel import Channel, Message, encode_frame
from .failures import clip, describe
from .folder import Folder
from .inbox import Inbox
from .policy import builtins_under
from .streams import flush_streams, open_streams
from .tools import Tool

MAX_VALUE_CHARS = 1024 * 1024

_OUT_OF_MEMORY = encode_frame({"type": "out-of-memory"})


class Runner:
    """One `__main__`, and the cells that run in it."""

    def __init__(self, channel: Channel, folder: str) -> None:
        self.inbox = Inbox(channel)
        self._channel = channel
        self._calls = Calls(channel, self.inbox)
        self._folder = Folder(folder)
        self._main = ModuleType("__main__")

        def final_answer(answer: object) -> NoReturn:
            """Gives the task's result and ends the cell."""
            self._calls.answer(answer)

        final_answer.__qualname__ = "final_answer"
        self._final_answer = final_answer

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
        sys.path.insert(0, self._folder.path)
        sys.dont_write_bytecode = True
        open_streams(only_if_closed=False)

        # Every kernel starts from one image, and so from one random state.
        if "random" in sys.modules:
            sys.modules["random"].seed()

        tools = {binding["name"]: Tool(self._calls, binding) for binding in request["tools"]}
        # As builtins too, so that `del` brings back a tool whose name a cell has reused.
        for name, value in {"ToolError": ToolError, **tools}.items():
            vars(builtins).setdefault(name, value)

        namespace = vars(self._main)
        namespace["__builtins__"] = builtins_under(request["policy"])
        for binding in request["tools"]:
            # Signatures name the shapes of dicts, and a model may call such a name to make one.
            namespace.update(dict.fromkeys(binding["typeNames"], dict))
        namespace.update(tools)

        self._folder.take_changes()
        self._channel.send({"type": "done"})

    def _run(self, request: Message) -> None:
        open_streams(only_if_closed=True)
        finder = sys.path_importer_cache.get(self._folder.path)
        if isinstance(finder, FileFinder):
            finder.invalidate_caches()
        vars(self._main)["final_answer"] = self._final_answer

        self._calls.begin_cell()
        outcome = self._outcome_of(request["code"], f"<cell {request['number']}>")
        self._calls.end_cell()

        flush_streams()
        self._channel.send({"type": "result", **outcome, "files": self._folder.take_changes()})

    def _outcome_of(self, code: str, filename: str) -> Message:
        try:
            value = run_cell(code, filename, vars(self._main))
            if value is None or self._calls.answered:
                return {}
            return {"value": clip(repr(value), MAX_VALUE_CHARS)}
        except MemoryError as error:
            # Sent first, as there may be no room left to describe the error.
            write(self._channel.descriptor, _OUT_OF_MEMORY)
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
