"""Prints where this interpreter and its libraries are. It runs on the host.

Each line is a fact's name and its values, parted by NULs. Every start waits for this script, and
importing `json`, `platform` or `contextlib` would take longer than all its work.
"""

from __future__ import annotations

import os
import site
import sys
import sysconfig


def base_executable() -> str:
    """The interpreter itself, which a virtual environment links to or copies."""
    executable = os.path.realpath(sys.executable)
    is_copy = sys.prefix != sys.base_prefix and executable.startswith(os.path.realpath(sys.prefix))
    name = f"python{sysconfig.get_python_version()}"
    return os.path.realpath(os.path.join(sys.base_prefix, "bin", name)) if is_copy else executable


def loaded_libraries() -> list[str]:
    """The shared libraries that the standard library's extensions need."""
    for name in ("_bz2", "_ctypes", "_lzma", "_sqlite3", "_ssl", "_uuid", "pyexpat", "zlib"):
        try:
            __import__(name)
        except ImportError:
            continue
    try:
        with open("/proc/self/maps") as maps:
            return [line[line.index("/") :].rstrip("\n") for line in maps if ".so" in line]
    except OSError:
        return []


def folders(paths: list[str]) -> list[str]:
    return [path for path in dict.fromkeys(paths) if path and os.path.isdir(path)]


def find_site() -> None:
    """What `-S` left out, less the packages' start-up hooks, which can cost more than Python."""
    vars(site)["addpackage"] = lambda *_: None
    site.main()


def main() -> None:
    find_site()
    standard = os.path.dirname(os.__file__)
    libraries = [os.path.dirname(standard), os.path.join(sys.base_prefix, "lib")]
    libraries += [os.path.dirname(path) for path in loaded_libraries()]
    # conda's Python has time zones of its own. `zoneinfo` fails on any that it cannot read.
    libraries += (sysconfig.get_config_var("TZPATH") or "").split(os.pathsep)
    facts = {
        "version": [sys.version.split()[0]],
        "implementation": [sys.implementation.name],
        "tag": [f"{sysconfig.get_config_var('SOABI')} {sysconfig.get_platform()}"],
        "executable": [base_executable()],
        "libraryFolders": folders(libraries),
        "siteFolders": folders(site.getsitepackages()),
        "baseSiteFolders": folders(site.getsitepackages([sys.base_prefix])),
    }
    lines = ["\0".join([name, *values]) for name, values in facts.items()]
    # On lines of their own, as a `sitecustomize` module may print too.
    sys.stdout.buffer.write(os.fsencode("\n".join(["", *lines, ""])))


if __name__ == "__main__":
    main()
