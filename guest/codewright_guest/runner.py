"""Answers the host's requests. The messages are listed in src/sandbox/protocol.ts."""

import sys
from importlib.machinery import FileFinder
from os import _exit, write
from types import ModuleType
from typing import NoReturn

from . import libraries, plots
from .calls import Calls
from .cells import run_cell
from .channel import Channel, Message, encode_frame
from .failures import clip, describe
from .folder import Folder
from .inbox import Inbox
from .open_files import Flusher
from .policy import builtins_under
from .streams import flush_streams, open_streams
from .toolbox import Toolbox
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
        self._toolbox = Toolbox(self._calls, vars(self._main))
        self._flusher = Flusher()
        self._builtins = builtins_under({})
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
            self._send_changes()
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

        self._toolbox.configure(request)
        # After the tools, as a policy's builtins are a copy of the real ones.
        self._builtins = builtins_under(request["policy"])

        self._send_changes()

    def _send_changes(self) -> None:
        self._channel.send({"type": "changes", "files": self._folder.take_changes()})

    def _run(self, request: Message) -> None:
        open_streams(only_if_closed=True)
        finder = sys.path_importer_cache.get(self._folder.path)
        if isinstance(finder, FileFinder):
            finder.invalidate_caches()
        namespace = vars(self._main)
        # For each cell, as an earlier one may have cleared its globals.
        namespace.update(__builtins__=self._builtins, final_answer=self._final_answer)
        self._toolbox.begin_cell(request.get("define"))
        if "fileName" in request:
            namespace["__file__"] = f"{self._folder.path}/{request['fileName']}"

        self._has_run = True
        self._calls.begin_cell()
        outcome = self._outcome_of(request)
        if self._calls.is_in_forked_child:
            flush_streams()
            _exit(outcome.get("exitCode", int("error" in outcome)))
        self._toolbox.end_cell()
        self._calls.end_cell()

        flush_streams()
        self._flusher.flush()
        self._channel.send({"type": "result", **outcome, "files": self._folder.take_changes()})

    def _outcome_of(self, request: Message) -> Message:
        try:
            if entry := request.get("entry"):
                from .toolsmith.entries import ENTRIES

                work = ENTRIES[entry["name"]]
                self._calls.answer(work(decode(entry["input"]), self._toolbox.tools))
            if request["language"] == "bash":
                with libraries.hiding(self._folder.path):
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
            exit_code = 0 if self._calls.answered else _exit_code_of(error)
            return {"error": describe(error), "exitCode": exit_code} if exit_code else {}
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
            return

        if request.get("last"):
            self._channel.send({"type": "changes", "files": self._folder.listing_of(name)})
        else:
            self._channel.send({"type": "done"}, data)


def _exit_code_of(error: SystemExit) -> int:
    """As for a script, anything but None or an int stands for 1."""
    if error.code is None:
        return 0
    return int(error.code) if isinstance(error.code, int) and abs(error.code) < 2**31 else 1
