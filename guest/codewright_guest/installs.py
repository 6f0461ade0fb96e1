"""`install_packages`: the host installs into a folder of its own, which is then put on the path."""

import importlib
import os
import re
import shlex
import site
import sys

from .calls import Calls, ToolError
from .channel import Message
from .notebook.lines import rewrite_magics

_PIP_LINE = re.compile(r"(?:python3? -m |uv )?pip3? +install\b(.*)")
HARMLESS_OPTION = re.compile(r"-[qU]+|--(quiet|upgrade|user|no-cache-dir|no-input)")
_VERSION = re.compile(r"([0-9]+!)?[0-9][0-9a-z.]*(\+[0-9a-z.]+)?")

# What this runner has installed, in order. It is saved with its variables.
done: list[Message] = []


class Installer:
    """Installs Python packages, such as install_packages("tabulate", "rich>=13")."""

    __name__ = __qualname__ = "install_packages"

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    def __call__(self, *given: str | list[str]) -> None:
        words = [word for each in given for word in ([each] if isinstance(each, str) else each)]
        packages = [word for word in words if not HARMLESS_OPTION.fullmatch(word)]
        if not packages or any(word.startswith("-") for word in packages):
            raise ToolError('install_packages takes only requirements, such as "tabulate>=0.9"')

        present = present_versions()
        asked: Message = {"packages": packages, "present": present}
        pins: dict[str, str] = self._calls.call(self.__name__, asked)
        if pins:
            install = {**asked, "pins": pins}
            activate(install, self._calls.errand("find-installed", install)["value"])
        new = ", ".join(f"{name} {pins[name]}" for name in pins if name not in present)
        print(f"Installed {new}." if new else "That is installed already.")

    def __reduce__(self) -> str:
        return self.__name__

    __module__ = "builtins"


def activate(install: Message, path: str) -> None:
    """After the packages that are there already, which have the same versions."""
    if install not in done:
        done.append(install)
    site.addsitedir(path)
    importlib.invalidate_caches()
    libraries = {"LD_LIBRARY_PATH": f"{path}/.libs"} if sys.platform == "emscripten" else {}
    for name, entry in {"PYTHONPATH": path, "PATH": f"{path}/bin", **libraries}.items():
        entries = [*os.environ.get(name, "").split(os.pathsep), entry]
        os.environ[name] = os.pathsep.join(filter(None, dict.fromkeys(entries)))


def translate_pip_lines(source: str) -> str:
    """As in a notebook. Other magics are left to be syntax errors."""
    if "pip" not in source:
        return source

    def call_for(_mark: str, rest: str, is_assigned: bool) -> str | None:
        line = None if is_assigned else _PIP_LINE.fullmatch(rest)
        return line and f"install_packages({shlex.split(line[1], comments=True)})"

    return rewrite_magics(source, call_for)


def normal_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def present_versions() -> dict[str, str]:
    from importlib.metadata import distributions

    found: dict[str, str] = {}
    for each in distributions():
        name, version = each.metadata.get("Name"), each.metadata.get("Version", "")  # type: ignore[attr-defined]
        if name and _VERSION.fullmatch(version):
            found.setdefault(normal_name(name), version)
    return dict(sorted(found.items()))
