"""Runs cells as Jupyter would: with magics, a result in all its forms, and then the figures."""

import re
from typing import Any

from .. import display, libraries
from ..calls import Calls, FinalAnswer
from ..cells import run_cell
from ..channel import Message
from .lines import ends_in_semicolon, rewrite_magics
from .magics import Magics
from .outputs import Outputs

_CELL_MAGIC = re.compile(r"\s*%%(\w+)(.*)\n?")
_BARE_PIP = re.compile(r"\s*pip install .*\s*")


class Session:
    """From its first notebook cell on, a kernel is that notebook's."""

    def __init__(self, calls: Calls, names: dict[str, Any], rules: Message) -> None:
        self._names = names
        self._outputs = display.notebook = Outputs(calls)
        self._outputs.order_streams()
        self._magics = Magics(names, self._outputs, self._evaluate, rules)
        self._filename = ""
        self._last_value: object = None
        libraries.when_imported("pandas", _fit_pandas)

    def run(self, source: str, filename: str) -> str | None:
        """Gives the plain text of its result, if it has one."""
        self._filename = filename
        self._names.setdefault("get_ipython", lambda: self._magics)
        try:
            value = self._evaluate(re.sub(r"\r\n?", "\n", source))
            return None if value is None else self._show(value)
        except SystemExit as error:
            if not isinstance(error, FinalAnswer):
                self._outputs.send({"kind": "exit"})
            raise
        finally:
            self._outputs.show_figures()

    def _show(self, value: object) -> str | None:
        # Unless the code has a use of its own for that name.
        if self._names.get("_", self._last_value) is self._last_value:
            self._names["_"] = self._last_value = value
        return self._outputs.show_result(value)

    def _evaluate(self, source: str) -> object:
        """Gives the value to show, if there is one."""
        if magic := _CELL_MAGIC.match(source):
            body = source[magic.end() :].removesuffix("\n") + "\n"
            return self._magics.run_cell_magic(magic[1], magic[2].strip(), body)

        if _BARE_PIP.fullmatch(source):
            source = f"%{source.strip()}"
        code = rewrite_magics(source, _call_for, drops_help=True)
        value = run_cell(code, self._filename, self._names)
        return None if ends_in_semicolon(code) else value


def _call_for(mark: str, rest: str, is_assigned: bool) -> str:
    if mark == "%":
        name, *line = rest.split(maxsplit=1)
        return f"get_ipython().run_line_magic({name!r}, {''.join(line)!r})"
    method = "getoutput" if is_assigned or rest.startswith("!") else "system"
    return f"get_ipython().{method}({rest.removeprefix('!')!r})"


def _fit_pandas(pandas: Any) -> None:
    """The settings that pandas takes when it finds itself in Jupyter."""
    options = pandas.options.display
    options.width, options.max_columns, options.max_colwidth = 80, 20, 50
