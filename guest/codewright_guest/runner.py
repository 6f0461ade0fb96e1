"""Answers the host's requests. The messages are listed in src/kernel/protocol.ts."""

import builtins
import os
import sys
from _thread import allocate_lock
from collections.abc import Callable
from contextlib import suppress
from errno import EFBIG, ENOSPC
from functools import cached_property
from importlib.machinery import FileFinder
from os import _exit, write
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from . import display, libraries, plots
from .calls import Calls
from .cells import flush_streams, open_streams, run_cell
from .channel import Channel, Message, encode_frame, from_json
from .environment import set_environment
from .failures import clip, describe
from .folder import Folder, TemporaryFolder, mounts
from .memory import private_bytes
from .open_files import Flusher
from .policy import builtins_under
from .readings import Readings
from .tools import Toolbox
from .workspace import WORKSPACE_REQUESTS, WorkspaceFolder

if TYPE_CHECKING:
    from .notebook.session import Session
    from .state.snapshot import Snapshots

MAX_VALUE_CHARS = 1024 * 1024

_ANSWER_NAMES = {"answer", "result", "value"}
_OUT_OF_MEMORY = encode_frame({"type": "out-of-memory"})


class Origins(NamedTuple):
    """How a runner began. A snapshot holds what has changed since."""

    working_folder: str
    # Those that are the kernel's own, and so are saved: `tmp`, and `work` unless it is the user's.
    folders: dict[str, str]
    environment: dict[str, str]
    paths: list[str]
    private_bytes: int
    # The host then saves `work`.
    has_workspace: bool

    def grown_bytes(self) -> int:
        return max(0, private_bytes() - self.private_bytes)


class Runner:
    """One `__main__`, and the cells that run in it."""

    def __init__(
        self, channel: Channel, folder: str, temporary: str, is_undo_in_doubt: Callable[[], bool]
    ) -> None:
        channel.on_pause = self._serve_in_cell
        self._channel = channel
        self._temporary = TemporaryFolder(temporary)
        self._is_undo_in_doubt = is_undo_in_doubt
        self._interjecting = allocate_lock()
        self._readings = Readings()
        self._folder = Folder(folder)
        self._calls = Calls(channel, self._readings, self._folder.add)
        self._main = ModuleType("__main__")
        self._toolbox = Toolbox(self._calls, vars(self._main))
        self.flusher = Flusher()
        self._builtins = builtins_under({})
        self._has_run = False
        self._translate: Callable[[str], str] = str
        self._notebook: Session | None = None

        def final_answer(*positional: object, **keywords: object) -> NoReturn:
            """Gives the task's result and ends the cell. It takes one value."""
            given = [*positional, *keywords.values()]
            if len(given) != 1 or keywords.keys() - _ANSWER_NAMES:
                raise TypeError("final_answer takes one value; put several in a dict or a list")
            # Now, as the host gives a cell little time once it has the answer.
            plots.show_open_figures()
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
            if request.get("hasWorkspace"):
                self._folder = WorkspaceFolder(self._folder.path, payload)
            self._configure(request)
        elif kind == "list-changes":
            self._send_changes(self._folder.changes())
        elif kind == "list-variables":
            self._channel.send({"type": "done", "variables": self._snapshots.list_variables()})
        elif kind == "save":
            self._channel.send(self._snapshots.save(request))
        elif kind == "load":
            self._load(request)
        elif kind in WORKSPACE_REQUESTS and isinstance(self._folder, WorkspaceFolder):
            self._channel.send(*self._folder.serve(request, payload))
        else:
            self._transfer(request, payload)

    def rehearse(self) -> None:
        """Does what a cell would, to no effect, so that the next one is quick.

        After a fork, the first write to each page copies it, and Python writes to every object
        that it touches. That would be most of a short cell's time.
        """
        with suppress(Exception):
            code = from_json('{"code": "total = 1\\ntotal + 1"}')["code"]
            value = run_cell(code, "<rehearsal>", {})
            text = clip(display.show_last_value(value), MAX_VALUE_CHARS)
            self.flusher.flush()
            if self.is_pristine:
                self._origins_now({})
            encode_frame({"value": text, "doubt": self._is_undo_in_doubt()})

    def _configure(self, request: Message) -> None:
        sys.modules["__main__"] = self._main
        sys.argv = [""]
        sys.dont_write_bytecode = True
        open_streams(only_if_closed=False)

        set_environment(request, self._temporary.path)
        mounts.update(request.get("mounts", ()))
        imports = request.get("imports", {})
        libraries.add_paths(imports.get("paths", ()))
        for name in imports.get("preload", ()):
            libraries.preload(name)
        if request.get("recordsReadings"):
            self._readings.install()
        libraries.reseed(request.get("seed"))
        sys.path.insert(0, self._folder.path)
        display.folder, display.announce = self._folder.path, self._calls.tell_in_order

        self._open_doors(request.get("doors", {}))
        self._toolbox.configure(request)
        # After the tools, as a policy's builtins are a copy of the real ones.
        self._builtins = builtins_under(request["policy"])

        self._origins = self._origins_now(request)
        self._send_changes(self._folder.changes())

    def _origins_now(self, request: Message) -> Origins:
        folders = {"tmp": self._temporary.path}
        if request.get("ownsFolder"):
            folders["work"] = self._folder.path
        return Origins(
            self._folder.path,
            folders,
            dict(os.environ),
            list(sys.path),
            private_bytes(),
            isinstance(self._folder, WorkspaceFolder),
        )

    def _open_doors(self, doors: Message) -> None:
        with libraries.hiding(self._folder.path):
            if "network" in doors:
                from .network.clients import Clients

                Clients(self._calls, doors["network"])
            if "installs" in doors:
                from .installs import Installer, translate_pip_lines

                vars(builtins)["install_packages"] = Installer(self._calls)
                self._translate = translate_pip_lines

    @cached_property
    def _snapshots(self) -> "Snapshots":
        with libraries.hiding(self._folder.path):
            from .state.snapshot import Snapshots

        return Snapshots(self._channel, vars(self._main), self._toolbox, self._origins)

    def _load(self, request: Message) -> None:
        self._has_run = True
        # A function keeps the builtins that its globals have when it is made.
        self._bind_own_names()
        self._channel.send(self._snapshots.load(request))
        # No cell has written these.
        self._temporary.written()

    def _serve_in_cell(self, pause: Message) -> None:
        """Called by whichever thread waits for a tool. The cell may have ended meanwhile."""
        with self._interjecting:
            if not self._calls.is_in_cell:
                return
            self._channel.send({"type": "progress"})
            self.flusher.flush()
            if pause["request"]["type"] == "list-changes":
                # They are reported again when the cell ends.
                self._send_changes(self._folder.changes(remember=False))
            else:
                self.serve(pause["request"], b"")

    def _bind_own_names(self) -> None:
        vars(self._main).update(__builtins__=self._builtins, final_answer=self._final_answer)

    def _send_changes(self, files: Message) -> None:
        self._channel.send({"type": "changes", "files": files})

    def _run(self, request: Message) -> None:
        open_streams(only_if_closed=True)
        finder = sys.path_importer_cache.get(self._folder.path)
        if isinstance(finder, FileFinder):
            finder.invalidate_caches()
        # For each cell, as an earlier one may have cleared its globals. A notebook keeps its own.
        if not self._notebook:
            self._bind_own_names()
        self._toolbox.begin_cell(request.get("define"))
        if "fileName" in request:
            vars(self._main)["__file__"] = f"{self._folder.path}/{request['fileName']}"

        self._has_run = True
        self._calls.begin_cell(request.get("answerShape"))
        self._readings.begin_cell(request.get("readings"))
        outcome = self._profiled(request) if request.get("profile") else self._outcome_of(request)
        self._readings.end_cell()
        if self._calls.is_in_forked_child:
            flush_streams()
            _exit(outcome.get("exitCode", int("error" in outcome)))
        self._toolbox.end_cell()
        self._calls.finish_errands()
        with self._interjecting:
            self._calls.end_cell()

        flush_streams()
        self.flusher.flush()
        outcome |= {"files": self._folder.changes(), "isUndoInDoubt": self._is_undo_in_doubt()}
        if temporary_files := self._temporary.written():
            outcome["temporaryFiles"] = temporary_files
        self._channel.send({"type": "result", **outcome})

    def _profiled(self, request: Message) -> Message:
        with libraries.hiding(self._folder.path):
            from .profiler import Profiler

        with Profiler(_filename_of(request)) as profiler:
            outcome = self._outcome_of(request)
        return {**outcome, "profile": profiler.report()}

    def _outcome_of(self, request: Message) -> Message:
        try:
            if request["language"] == "bash":
                with libraries.hiding(self._folder.path):
                    from .shell import run_shell

                return run_shell(request["code"], self._folder.path, request.get("fileName"))
            if "notebook" in request:
                return self._run_in_notebook(request)

            try:
                value = self._run_python(request)
            finally:
                plots.show_open_figures()
            if value is None or self._calls.answered:
                return {}
            return {"value": clip(display.show_last_value(value), MAX_VALUE_CHARS)}
        except MemoryError as error:
            # Sent first, as there may be no room left to describe the error.
            write(self._channel.outbound, _OUT_OF_MEMORY)
            return {"error": describe(error)}
        except SystemExit as error:
            exit_code = 0 if self._calls.answered else _exit_code_of(error)
            return {"error": describe(error), "exitCode": exit_code} if exit_code else {}
        except BaseException as error:
            return {} if self._calls.answered else {"error": describe(error)}

    def _run_in_notebook(self, request: Message) -> Message:
        if not self._notebook:
            with libraries.hiding(self._folder.path):
                from .notebook.session import Session

            self._notebook = Session(self._calls, vars(self._main), request["notebook"])
        text = self._notebook.run(request["code"], f"<cell {request['number']}>")
        return {} if text is None else {"value": clip(text, MAX_VALUE_CHARS)}

    def _run_python(self, request: Message) -> object:
        if not request.get("trusted"):
            code = self._translate(request["code"])
            return run_cell(code, _filename_of(request), vars(self._main), self._toolbox.watch)
        # With no `__builtins__` of its own it gets the real ones, which know of no policy.
        names = {**self._toolbox.tools, "final_answer": self._final_answer, "__name__": "__main__"}
        return run_cell(request["code"], _filename_of(request), names)

    def _transfer(self, request: Message, payload: bytes) -> None:
        name, data = request["name"], b""
        try:
            if request["type"] == "read-file":
                data = self._folder.read(name, request["offset"], request["size"])
            else:
                self._folder.write(name, payload, first=request["first"], last=request["last"])
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            if getattr(error, "errno", None) == EFBIG:
                reason = os.strerror(ENOSPC)
            self._channel.send({"type": "failed", "reason": reason})
            return

        if request.get("last"):
            self._send_changes(self._folder.listing_of(name))
        else:
            self._channel.send({"type": "done"}, data)


def _filename_of(request: Message) -> str:
    return "<trusted>" if request.get("trusted") else f"<cell {request['number']}>"


def _exit_code_of(error: SystemExit) -> int:
    """As for a script, anything but None or an int stands for 1."""
    if error.code is None:
        return 0
    return int(error.code) if isinstance(error.code, int) and abs(error.code) < 2**31 else 1
