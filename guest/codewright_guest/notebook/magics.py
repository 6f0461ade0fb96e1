"""The magics that work. A method `line_x` is `%x`, and `cell_x` is `%%x`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partialmethod
from io import StringIO
from types import SimpleNamespace
from typing import Any

from ..cells import run_cell
from ..channel import Message
from ..policy import PolicyError
from . import timing
from .outputs import Outputs

_PIP_INSTALL = re.compile(r"(?:\S*python[\d.]* -m |uv )?pip3? +(install\b[^|&;]*)")
_REDIRECTION = re.compile(r"\s[12]?>\s*/dev/null")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\$\$|\$(\w+(?:\.\w+)*)|\{([^{}]+)\}")
_TIMEIT_OPTION = re.compile(r"\s*-([nr])\s*(\d+)")


class UsageError(Exception):
    """A magic is unknown, or was given what it does not take."""

    __module__ = "builtins"


class Lines(list[str]):
    """What `x = !command` gives. `s` and `n` join the lines by spaces and by line ends."""

    s = property(" ".join)
    n = property("\n".join)


class Magics:
    """What `get_ipython()` gives, and what a cell's magics are rewritten to call."""

    def __init__(
        self, names: dict[str, Any], outputs: Outputs, run: Callable[[str], object], rules: Message
    ) -> None:
        self.user_ns = names
        self._outputs = outputs
        self._run = run
        self._why_no_shell: str | None = rules.get("whyNoShell")
        # The variables of the function that the magic is in, or else the cells'.
        self._scope: Any = names

    def run_line_magic(self, name: str, line: str) -> object:
        self._scope = sys._getframe(1).f_locals
        return self._find("line", name)(line)

    def run_cell_magic(self, name: str, line: str, body: str) -> object:
        self._scope = self.user_ns
        return self._find("cell", name)(line, body)

    def system(self, command: str) -> None:
        """As in Jupyter, a command that fails does not fail the cell."""
        self._scope = sys._getframe(1).f_locals
        command = self._expand(command)
        if pip := _PIP_INSTALL.fullmatch(_REDIRECTION.sub("", command.replace("2>&1", ""))):
            self._pip(pip[1])
        else:
            self.user_ns["_exit_code"] = self._call(["-c", command], stderr=subprocess.STDOUT)

    def getoutput(self, command: str) -> Lines:
        self._scope = sys._getframe(1).f_locals
        with redirect_stdout(StringIO()) as printed:
            arguments = ["-c", self._expand(command)]
            self.user_ns["_exit_code"] = self._call(arguments, stderr=subprocess.STDOUT)
        return Lines(printed.getvalue().splitlines())

    def line_pip(self, line: str) -> None:
        self._pip(self._expand(line))

    def line_time(self, line: str) -> object:
        if self._scope is self.user_ns:
            return timing.timed(lambda: self._run(line))
        names = {**self.user_ns, **self._scope}
        return timing.timed(lambda: run_cell(line, "<timed>", names))

    def cell_time(self, _line: str, body: str) -> object:
        return timing.timed(lambda: self._run(f"\n{body}"))

    def line_timeit(self, line: str) -> None:
        self.cell_timeit(line, "")

    def cell_timeit(self, line: str, body: str) -> None:
        counts = {"n": 0, "r": 7}
        while option := _TIMEIT_OPTION.match(line):
            counts[option[1]], line = int(option[2]), line[option.end() :]
        if re.match(r"\s*-[a-z]\b", line):
            raise UsageError("%timeit takes only the options -n and -r")
        code, setup = (body, line.strip()) if body else (line.strip(), "")
        names = {**self.user_ns, **self._scope}
        timing.time_repeatedly(code, setup, names, counts["n"], counts["r"])

    def line_cd(self, line: str) -> None:
        os.chdir(os.path.expanduser(self._expand(line).strip("'\"") or "~"))
        print(os.getcwd())

    def line_pwd(self, _line: str) -> str:
        return os.getcwd()

    def line_env(self, line: str) -> object:
        name, *value = re.split(r"\s*=\s*|\s+", self._expand(line), maxsplit=1)
        if not value:
            return os.environ[name] if name else dict(os.environ)
        os.environ[name] = value[0]
        print(f"env: {name}={value[0]}")
        return None

    def line_load_ext(self, line: str) -> None:
        if line.partition("#")[0].strip() != "autoreload":
            raise UsageError(f"IPython's extension {line} cannot be loaded here. Remove this line")

    def _ignore(self, _line: str) -> None:
        """For settings of a live session. Here plots are always inline, and as PNG."""

    line_matplotlib = line_config = line_autoreload = _ignore
    line_reload_ext = line_load_ext

    def _script(self, shell: str, line: str, body: str) -> None:
        arguments = shlex.split(self._expand(line))
        own = {word for word in arguments if word.startswith("--")} - {"--"}
        if own - {"--no-raise-error"}:
            raise UsageError(f"of IPython's options, %%{shell} takes only --no-raise-error")
        status = self._call([word for word in arguments if word not in own], shell, body)
        if status and not own:
            raise subprocess.CalledProcessError(status, f"%%{shell}")

    cell_bash = partialmethod(_script, "bash")
    cell_sh = partialmethod(_script, "sh")

    def _show(self, media_type: str, label: str, _line: str, body: str) -> None:
        text = f"<IPython.core.display.{label} object>"
        self._outputs.display(({media_type: body, "text/plain": text},), True, {})

    cell_html = partialmethod(_show, "text/html", "HTML")
    cell_markdown = partialmethod(_show, "text/markdown", "Markdown")
    cell_latex = partialmethod(_show, "text/latex", "Latex")
    cell_javascript = partialmethod(_show, "application/javascript", "Javascript")

    def cell_writefile(self, line: str, body: str) -> None:
        words = shlex.split(self._expand(line))
        paths = [word for word in words if word not in ("-a", "--append")]
        if len(paths) != 1:
            raise UsageError("%%writefile takes one file's name, and -a to add to that file")
        path, appends = paths[0], len(words) > 1
        over = "Appending to" if appends else "Overwriting"
        report = f"{over if os.path.exists(path) else 'Writing'} {path}"
        # The cells' own `open`, which a policy may refuse.
        with eval("open", {"__builtins__": self.user_ns["__builtins__"]})(
            path, "a" if appends else "w", encoding="utf-8"
        ) as file:
            file.write(body)
        print(report)

    def cell_capture(self, line: str, body: str) -> None:
        words = line.split()
        if not all(word.isidentifier() or word.startswith("--no-") for word in words):
            raise UsageError("%%capture takes a name, --no-stdout, --no-stderr and --no-display")
        out, err, outputs = StringIO(), StringIO(), self._outputs
        shown: list[Message] = []
        before = outputs.captured
        outputs.captured = before if "--no-display" in words else shown
        try:
            with (
                redirect_stdout(sys.stdout if "--no-stdout" in words else out),
                redirect_stderr(sys.stderr if "--no-stderr" in words else err),
            ):
                if (value := self._run(f"\n{body}")) is not None:
                    outputs.display((value,), False, {})
                outputs.show_figures()
        finally:
            outputs.captured = before

        def show() -> None:
            print(out.getvalue(), end="")
            print(err.getvalue(), end="", file=sys.stderr)
            for each in shown:
                outputs.send(each)

        captured = SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue(), show=show)
        self.user_ns.update({word: captured for word in words if word.isidentifier()})

    def _find(self, kind: str, name: str) -> Callable[..., object]:
        marks = {"line": "%", "cell": "%%"}
        magic: Callable[..., object] | None = getattr(self, f"{kind}_{name}", None)
        if magic:
            return magic
        if kind == "line" and name.startswith("%"):
            raise UsageError(f"%{name} must be on the first line of its cell")
        methods = [each.partition("_") for each in dir(self)]
        known = ", ".join(sorted(marks[of] + rest for of, _, rest in methods if of in marks))
        raise UsageError(f"{marks[kind]}{name} does not work here. These do: !command, {known}")

    def _pip(self, line: str) -> None:
        from .pip import install

        command, *arguments = shlex.split(line, comments=True) or [""]
        if command != "install":
            raise UsageError("%pip can only install, as in: %pip install tabulate")
        install(arguments)

    def _expand(self, text: str) -> str:
        """Fills in `{expression}` and `$name`. What Python cannot work out is left to the shell."""

        def fill(found: re.Match[str]) -> str:
            expression = found[1] or found[2]
            if not expression:
                return found[0][0]
            # The shell's `$1`, and a `$name` that it would not expand either.
            if found[1] and (expression[0].isdigit() or text.count("'", 0, found.start()) % 2):
                return found[0]
            try:
                return str(eval(expression, self.user_ns, self._scope))
            except Exception:
                return found[0]

        return _PLACEHOLDER.sub(fill, text)

    def _call(
        self, arguments: list[str], shell: str = "bash", script: str = "", stderr: int | None = None
    ) -> int:
        if self._why_no_shell:
            raise PolicyError(self._why_no_shell)
        self._outputs.turn_to(1)
        # Unless it is being captured, output goes straight to the kernel's streams.
        pipe = None if sys.stdout is sys.__stdout__ else subprocess.PIPE
        done = subprocess.run(
            [shutil.which(shell) or "sh", *arguments],
            input=os.fsencode(script),
            stdout=pipe,
            stderr=stderr or pipe,
        )
        for stream, printed in ((sys.stdout, done.stdout), (sys.stderr, done.stderr)):
            if printed:
                stream.write(printed.decode(errors="replace"))
        # It may have written to either.
        self._outputs.turn_to(0)
        return done.returncode
