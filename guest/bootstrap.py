"""Starts the guest in a container or a custom backend: `python -c <this> MODULE SETTINGS`.

The guest's source arrives on stdin and stays in memory, so the engine may be remote, the container
may be read-only, and no cell can change the runner.
"""

from __future__ import annotations

import sys

# A file in the current folder must not stand in for a module that the supervisor imports.
sys.path[:] = [path for path in sys.path if path]

import importlib
import json
import os
from importlib.machinery import ModuleSpec
from types import ModuleType

# No such folder exists. Tracebacks tell the runner's frames by it.
FOLDER = "/opt/codewright"


class MemoryImporter:
    def __init__(self, files: dict[str, str]) -> None:
        self.files = files

    def find_spec(self, name: str, _path: object, _target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        for file, is_package in ((f"{stem}/__init__.py", True), (f"{stem}.py", False)):
            if file in self.files:
                origin = f"{FOLDER}/{file}"
                spec = ModuleSpec(name, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]
                spec.has_location = True
                return spec
        return None

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = str(module.__file__)
        source = self.files[os.path.relpath(path, FOLDER)]
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def read_exactly(size: int) -> bytes:
    """Unbuffered, as the frames that follow are the supervisor's to read."""
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit("the host is gone")
    return data


def main() -> None:
    oldest = (3, 10)
    if sys.implementation.name != "cpython" or sys.version_info < oldest:
        sys.exit(f"it has {sys.implementation.name} {sys.version.split()[0]}")

    # Some engines pass on the body of the request to attach, as if it were input.
    while read_exactly(1) != b"\0":
        pass
    files = json.loads(read_exactly(int.from_bytes(read_exactly(4), "big")))
    sys.meta_path.insert(0, MemoryImporter(files))
    importlib.import_module(f"codewright_guest.{sys.argv[1]}").main(json.loads(sys.argv[2]))


if __name__ == "__main__":
    main()
