"""`create_tool(function)`: noting cells' calls to their own functions, and keeping one.

The functions themselves are left as they are. Only the calls that a cell makes at its top level
are watched, and only the first few of those.
"""

import ast
import dis
import re
from _thread import get_ident
from collections import Counter
from hashlib import sha256
from json import loads
from operator import getitem
from typing import Any

from ..calls import Calls, Overheard, ToolError
from ..channel import Message
from ..values import decode, encode_plain
from .extraction import Extraction, is_from_a_cell
from .outline import signature_of
from .packages import declaration_of, distributions_of
from .samples import MAX_BYTES, Sample, as_case
from .sources import Writer

# The variable that the notes are in, so that they are saved with the rest.
_NOTES = "__calls__"
_CALLS_IN_A_CELL, _CALLS_KEPT = 10, 20
_BYTES_IN_A_CELL, _BYTES_KEPT = 2 * MAX_BYTES, 3 * MAX_BYTES
# These call the function that they are given.
_MAPPERS = ("map", "filter", "apply", "applymap", "pipe")
# A cell that uses one of these would measure the noting too.
_METERS = re.compile(
    r"(perf_counter|process_time|monotonic)(_ns)?|default_timer|cProfile|tracemalloc"
)


class Keeper:
    def __init__(self, calls: Calls, namespace: dict[str, Any], tools: dict[str, Any]) -> None:
        self._calls, self._namespace, self._tools = calls, namespace, tools
        self._counts: Counter[str] = Counter()
        self._room, self._thread = 0, get_ident()

    def watch(self, tree: ast.Module) -> None:
        """Has a cell pass its functions through `__watched__` as it calls them."""
        self._counts.clear()
        self._room, self._thread = _BYTES_IN_A_CELL, get_ident()
        defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}

        def watched(node: ast.expr) -> ast.expr:
            if not isinstance(node, ast.Name) or not (
                node.id in defined or is_from_a_cell(self._namespace.get(node.id))
            ):
                return node
            name = ast.copy_location(ast.Name("__watched__", ast.Load()), node)
            return ast.copy_location(ast.Call(name, [node], []), node)

        pending: list[ast.AST] = [tree]
        for node in pending:
            if not isinstance(
                node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda
            ):
                pending += ast.iter_child_nodes(node)
            if _measures(node):
                self._room = 0
            if isinstance(node, ast.Call):
                if getattr(node.func, "id", getattr(node.func, "attr", "")) in _MAPPERS:
                    pending += [each.body for each in node.args if isinstance(each, ast.Lambda)]
                    node.args[:1] = map(watched, node.args[:1])
                node.func = watched(node.func)

    def watched(self, function: Any) -> Any:
        return (
            _Watched(self, function)
            if is_from_a_cell(function) and self._wants(function)
            else function
        )

    def call(self, function: Any, positional: tuple[object, ...], keywords: Message) -> object:
        """Whatever goes wrong in noting a call, the call is made as it would have been."""
        if not self._wants(function):
            return function(*positional, **keywords)
        self._counts[function.__name__] += 1
        note: Message = {"name": function.__name__}
        sample, writer = None, Writer(MAX_BYTES)
        try:
            sample = Sample(function, positional, keywords, writer)
        except Exception as error:
            # Or each of a cell's calls on a large value would be slowed in vain.
            self._room -= (MAX_BYTES - writer.room) * 2 // 3
            self._note(note | {"problem": str(error)})

        with Overheard(self._calls) as overheard:
            try:
                result = function(*positional, **keywords)
            except Exception as error:
                if sample and _was_meant(error):
                    self._finish(function, sample, overheard, {"raises": type(error).__name__})
                raise
        if sample:
            self._finish(function, sample, overheard, {"expected": result})
        return result

    def keep(self, function: Any, packages: list[str]) -> Message:
        """Its code, and as cases the calls that were made to it as it is now."""
        if not is_from_a_cell(function):
            raise ToolError(
                "create_tool takes a request in words, or a function that your code has defined"
            )
        extraction = Extraction(function, self._namespace, self._tools)
        name, workings = extraction.definition.name, self._workings_of(function)
        notes = [each for each in self._namespace.get(_NOTES, ()) if each["name"] == name]
        usable = [each for each in notes if each.get("workings") == workings][-_CALLS_KEPT:]
        if not usable:
            why = (
                f" The last call cannot be kept, as {notes[-1]['problem']}."
                if notes and "problem" in notes[-1]
                else ""
            )
            raise ToolError(
                f"the calls that you make to {name} become its tests, and it has had none since it "
                f"last changed.{why} Call it outside any function, in a cell that times nothing, "
                f"on inputs under {MAX_BYTES // 10**6} MB, and check what it gives"
            )

        signature = signature_of(extraction.definition)
        cases = [
            as_case(each["arguments"], each["files"], signature) | decode(loads(each["outcome"]))
            for each in usable
        ]
        needed = [*packages, *distributions_of(extraction.imports.values())]
        return {"name": name, "code": declaration_of(needed) + extraction.source, "cases": cases}

    def _wants(self, function: Any) -> bool:
        has_room = self._counts[function.__name__] < _CALLS_IN_A_CELL and self._room > 0
        return has_room and self._calls.is_in_cell and get_ident() == self._thread

    def _workings_of(self, function: Any) -> str:
        source = Extraction(function, self._namespace, self._tools, is_bare=True).source
        return sha256(source.encode(errors="replace")).hexdigest()

    def _finish(
        self, function: Any, sample: Sample, overheard: Overheard, outcome: Message
    ) -> None:
        note: Message = {"name": function.__name__}
        try:
            # First, as it refuses what `encode` would use up or take long over.
            sample.writer.write(outcome)
            outcome |= sample.mocks_for(overheard)
            if written := sample.files_written():
                outcome["expectedFiles"] = written
            note |= {
                "arguments": sample.arguments,
                "files": sample.files,
                "outcome": encode_plain(outcome),
            }
            note["workings"] = self._workings_of(function)
        except Exception as error:
            note = {"name": function.__name__, "problem": str(error)}
        self._room -= MAX_BYTES - sample.writer.room + sum(map(len, sample.files.values()))
        self._note(note)

    def _note(self, note: Message) -> None:
        """It takes the place of any earlier one of the same call. The oldest make room."""
        call = [note.get(key) for key in ("name", "arguments", "files")]
        earlier = self._namespace.get(_NOTES, ())
        kept, room = [], _BYTES_KEPT
        for each in [
            note,
            *(
                each
                for each in reversed(earlier)
                if [each.get(key) for key in ("name", "arguments", "files")] != call
            ),
        ]:
            parts = [
                *each.get("arguments", {}).values(),
                *each.get("files", {}).values(),
                each.get("outcome", ""),
            ]
            room -= sum(map(len, parts)) + 10_000
            if room < 0:
                break
            kept.append(each)
        self._namespace[_NOTES] = kept[::-1]


class _Watched:
    """Stands for a function in one call, or in a `map`."""

    def __init__(self, keeper: Keeper, function: Any) -> None:
        self._keeper, self.__wrapped__ = keeper, function

    def __call__(self, /, *positional: object, **keywords: object) -> object:
        return self._keeper.call(self.__wrapped__, positional, keywords)

    def __getattr__(self, name: str) -> object:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return getitem, ((self.__wrapped__,), 0)


def _measures(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("time") | ast.Attribute(ast.Name("time"), "time" | "time_ns"), []):
            return True
        case ast.Name(name) | ast.Attribute(attr=name):
            return bool(_METERS.fullmatch(name))
    return False


def _was_meant(error: Exception) -> bool:
    """Whether a cell's own `raise` is its source. Later versions need not keep a crash."""
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    if not place or not place.tb_frame.f_code.co_filename.startswith("<cell "):
        return False
    return place.tb_frame.f_code.co_code[place.tb_lasti] == dis.opmap["RAISE_VARARGS"]
