"""A working folder that began as a copy of the user's. See src/kernel/workspace/edits.ts."""

import marshal
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from os.path import dirname, join
from time import monotonic, sleep, time_ns
from typing import NamedTuple

from .channel import MAX_FRAME_BYTES, Message, to_json
from .folder import FRESH_NS, PARTIAL_UPLOAD, Folder

WORKSPACE_REQUESTS = ("write-edits", "seal-workspace", "list-edits")

# As in src/kernel/workspace/rules.ts. These are neither saved nor reported.
_CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})

_open = open

# A name that may differ from the baseline's. With no status, it is gone with all that it held.
_Edit = tuple[str, os.stat_result | None]
_Stamp = tuple[int, ...]
# A folder's mark, the prefixes of the folders in it, and its entries.
_Sealed = tuple[_Stamp, list[str], dict[str, _Stamp]]

_NEW_FOLDER: _Sealed = ((), [], {})


class Layers(NamedTuple):
    """The folders under an overlay."""

    lower: str
    upper: str


class Marks(Enum):
    """Whose change time a backend moves on when a file is written, or opened to be."""

    # That of the file's own folder.
    FOLDER = auto()
    # Those of all the folders that it lies in.
    TREE = auto()


# A backend sets one of these if it can. With neither, finding the edits takes a look at every file.
layers: Layers | None = None
marks: Marks | None = None


class WorkspaceFolder(Folder):
    """Only the files that differ from the baseline count as its own."""

    def __init__(self, path: str, seal: bytes) -> None:
        super().__init__(path)
        # Each folder as the baseline has them, where there is no overlay to say so.
        self._sealed: dict[str, _Sealed] = marshal.loads(seal) if seal else {}
        self._gone: set[str] = set()
        self._gone_before: set[str] = set()

    def serve(self, request: Message, payload: bytes) -> tuple[Message, bytes]:
        try:
            if request["type"] == "write-edits":
                self._write_edits(request["edits"], memoryview(payload))
                return {"type": "done"}, b""
            if request["type"] == "seal-workspace":
                reply = self._seal(request["entries"])
            else:
                reply = self._list_edits(request["isThorough"])
            if len(reply) > MAX_FRAME_BYTES - 1024:
                raise OSError("there are too many files")
            return {"type": "done"}, reply
        except OSError as error:
            return {"type": "failed", "reason": str(error)}, b""

    def changes(self, *, remember: bool = True) -> Message:
        changes = super().changes(remember=remember)
        removed = sorted({*changes["removed"], *(self._gone - self._gone_before)})
        if remember:
            self._gone_before = self._gone
        return {**changes, "removed": removed}

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        edits = [each for each in self._edits() if ".git" not in each[0].split("/")]
        self._gone = {name for name, status in edits if not status}
        return ((name, status) for name, status in edits if status and stat.S_ISREG(status.st_mode))

    def _edits(self, *, is_thorough: bool = False) -> Iterable[_Edit]:
        if layers:
            return _edits_in(layers)
        return self._edits_since_seal(None if is_thorough else marks) if self._sealed else ()

    def _edits_since_seal(self, trusted: Marks | None) -> Iterator[_Edit]:
        prefixes, root = [""], join(self.path, "")
        for prefix in prefixes:
            mark, inner, sealed = self._sealed.get(prefix, _NEW_FOLDER)
            if trusted and mark and mark == _mark_of(root + prefix):
                prefixes += inner if trusted is Marks.FOLDER else ()
                continue
            found = _entries_of(root + prefix)
            if found is None:
                continue
            yield from ((prefix + name, None) for name in sealed.keys() - found.keys())
            for name, status in found.items():
                if sealed.get(name) != _stamp_of(status):
                    yield prefix + name, status
                if stat.S_ISDIR(status.st_mode) and (name not in _CACHES or name in sealed):
                    prefixes.append(f"{prefix}{name}/")

    def _seal(self, expected_entries: int) -> bytes:
        if layers:
            return b""
        # File times are coarse. Once this has passed, any write leaves a later one.
        settled_at = monotonic() + FRESH_NS / 1e9
        prefixes = [""]
        for prefix in prefixes:
            found = _entries_of(path := join(self.path, prefix)) or {}
            stamps = {name: _stamp_of(status) for name, status in found.items()}
            inner = [f"{prefix}{name}/" for name, stamp in stamps.items() if not stamp]
            self._sealed[prefix] = (_mark_of(path), inner, stamps)
            prefixes += inner
        if sum(len(stamps) for _, _, stamps in self._sealed.values()) < expected_entries:
            raise OSError("No space is left for all of its files")
        sleep(max(0, settled_at - monotonic()))
        return marshal.dumps(self._sealed)

    def _list_edits(self, is_thorough: bool) -> bytes:
        settled_ns = time_ns() - FRESH_NS
        listed: list[Message] = []
        for name, status in self._edits(is_thorough=is_thorough):
            edit: Message = {"name": name, "mode": 0, "size": 0, "stamp": ""}
            if status:
                edit.update(mode=status.st_mode, size=status.st_size)
                if stat.S_ISLNK(status.st_mode):
                    target = os.fsencode(os.readlink(join(self.path, name)))
                    edit["target"] = target.decode("latin-1")
                elif status.st_ctime_ns < settled_ns:
                    edit["stamp"] = " ".join(map(str, _stamp_of(status)))
            listed.append(edit)
        return to_json(listed).encode()

    def _write_edits(self, edits: list[Message], payload: memoryview) -> None:
        for edit in edits:
            data, payload = payload[: edit["size"]], payload[edit["size"] :]
            path, mode = join(self.path, edit["name"]), edit["mode"]
            if edit.get("continues"):
                _append(path, mode, data)
            elif not mode:
                self._remove(path)
            else:
                try:
                    _make(path, mode, data)
                except OSError:
                    _make_room(self.path, edit["name"], mode)
                    _make(path, mode, data)

    def _remove(self, path: str) -> None:
        """With the folders that it leaves empty."""
        with suppress(OSError):
            os.remove(path)
            while (path := dirname(path)) != self.path:
                os.rmdir(path)


def _make(path: str, mode: int, data: memoryview) -> None:
    if stat.S_ISLNK(mode):
        os.symlink(bytes(data), path)
    elif stat.S_ISDIR(mode):
        os.makedirs(path, stat.S_IMODE(mode) | 0o700, exist_ok=True)
    else:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(mode))
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        finally:
            os.close(descriptor)


def _append(path: str, mode: int, data: memoryview) -> None:
    os.chmod(path, 0o600)
    with _open(path, "ab") as file:
        file.write(data)
    os.chmod(path, stat.S_IMODE(mode))


def _make_room(root: str, name: str, mode: int) -> None:
    """Takes away a file that is at the name or on the way to it, or folders that hold no file."""
    path = root
    for part in name.split("/"):
        os.makedirs(path, exist_ok=True)
        path = join(path, part)
        if os.path.islink(path) or os.path.isfile(path):
            os.remove(path)
    if not stat.S_ISDIR(mode):
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)


def _entries_of(folder: str) -> dict[str, os.stat_result] | None:
    """None for a folder that cannot be read, whose files must not seem to be gone."""
    found = {}
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if not entry.name.startswith(PARTIAL_UPLOAD):
                    try:  # noqa: SIM105 (this is run for every file, and `suppress` is slow)
                        found[entry.name] = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        pass
    except OSError:
        return None
    return found


def _mark_of(folder: str) -> _Stamp:
    try:
        status = os.stat(folder)
    except OSError:
        return ()
    return status.st_ctime_ns, status.st_ino


def _stamp_of(status: os.stat_result) -> _Stamp:
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _edits_in(layers: Layers) -> Iterator[_Edit]:
    """The upper layer holds just what has been touched, however large the lower one is."""
    # Each with whether it, or a folder above it, hides the lower folder of its name.
    folders = [("", False)]
    for prefix, hides in folders:
        found = _entries_of(join(layers.upper, prefix))
        if found is None:
            continue
        if hides:
            with suppress(OSError):
                below = os.listdir(join(layers.lower, prefix))
                yield from ((prefix + name, None) for name in below if name not in found)
        for name, status in found.items():
            # Such a device marks what has been removed.
            yield prefix + name, None if stat.S_ISCHR(status.st_mode) else status
            is_cache = name in _CACHES and not os.path.isdir(join(layers.lower, prefix + name))
            if stat.S_ISDIR(status.st_mode) and not is_cache:
                is_opaque = hides or _is_opaque(join(layers.upper, prefix + name))
                folders.append((f"{prefix}{name}/", is_opaque))


def _is_opaque(folder: str) -> bool:
    with suppress(OSError):
        return os.getxattr(folder, "user.overlay.opaque") == b"y"
    return False
