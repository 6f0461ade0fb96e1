"""A working folder that began as a copy of the user's. See src/kernel/workspace/edits.ts."""

import marshal
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from os.path import dirname, join
from time import monotonic, sleep, time_ns
from typing import NamedTuple, Protocol

from .channel import MAX_FRAME_BYTES, Message, to_json
from .folder import FRESH_NS, PARTIAL_UPLOAD, Folder, statuses_in

WORKSPACE_REQUESTS = ("write-edits", "seal-workspace", "list-edits")

# As in src/kernel/workspace/rules.ts. These are neither saved nor reported.
_CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})

_open = open

# A name that may differ from the baseline's. With no status, it is gone with all that it held.
_Edit = tuple[str, os.stat_result | None]
_Stamp = tuple[int, ...]
_Mark = tuple[int, int] | None
# A folder's mark, the prefixes of the folders in it, and its entries' stamps. Those stay
# marshalled, as an object for each file would slow every fork.
_Sealed = tuple[_Mark, tuple[str, ...], bytes]

_NEW_FOLDER: _Sealed = (None, (), marshal.dumps({}))


class Layers(NamedTuple):
    """The folders under an overlay."""

    lower: str
    upper: str


class Marks(Enum):
    """Whose change time a backend moves on when a file is written, or opened to be."""

    # That of the file's own folder.
    FOLDER = auto()
    # Its own, and those of all the folders that it lies in. All of these begin alike.
    TREE = auto()


class Watch(Protocol):
    """Hears of changes to a folder and all that is in it."""

    def heard(self) -> set[str] | None:
        """The prefixes of the folders where any was since the last call. None if it cannot say."""


# A backend sets one of these if it can. With none, finding the edits takes a look at every file.
layers: Layers | None = None
marks: Marks | None = None
watch_of: Callable[[str], Watch] | None = None


class WorkspaceFolder(Folder):
    """Only the files that differ from the baseline count as its own."""

    def __init__(self, path: str, seal: bytes) -> None:
        super().__init__(path)
        # Each folder as the baseline has them, where there is no overlay to say so.
        self._sealed: dict[str, _Sealed] = marshal.loads(seal) if seal else {}
        self._watch = watch_of(path) if watch_of else None
        # The folders in which the last look found edits. None until one has been completed.
        self._edited: set[str] | None = None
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
        if not self._sealed:
            return ()
        edited, self._edited = self._edited, None
        suspects = self._suspects(edited)
        edits, self._edited = self._look_in(None if is_thorough else suspects)
        return edits

    def _suspects(self, edited: set[str] | None) -> set[str] | None:
        """The baseline's folders that may hold edits. None if any may."""
        if self._watch:
            heard = self._watch.heard()
            return None if heard is None or edited is None else heard | edited
        if not marks:
            return None
        root = join(self.path, "")
        if marks is Marks.FOLDER:
            return _with_other_marks(root, self._sealed, self._sealed)
        suspects, level = set(), {""}
        while level := _with_other_marks(root, level, self._sealed):
            suspects |= level
            level = {inner for prefix in level for inner in self._sealed[prefix][1]}
        return suspects

    def _look_in(self, suspects: set[str] | None) -> tuple[list[_Edit], set[str]]:
        """Gives the edits, and the folders that have any or cannot be read."""
        ways = {each[: end + 1] for each in suspects or () for end in _slashes_in(each)}
        edits: list[_Edit] = []
        edited: set[str] = set()
        prefixes = [""]
        for prefix in prefixes:
            mark, inner, stamps = self._sealed.get(prefix, _NEW_FOLDER)
            if mark and suspects is not None and prefix not in suspects:
                prefixes += (each for each in inner if each in ways)
                continue
            found = _entries_of(join(self.path, prefix))
            if found is None:
                edited.add(prefix)
                continue
            sealed: dict[str, _Stamp] = marshal.loads(stamps)
            count = len(edits)
            edits += ((prefix + name, None) for name in sealed.keys() - found.keys())
            for name, status in found.items():
                stamp = _stamp_of(status)
                if sealed.get(name) not in (stamp, stamp[-2:]):
                    edits.append((prefix + name, status))
                if stat.S_ISDIR(status.st_mode) and (name not in _CACHES or name in sealed):
                    prefixes.append(f"{prefix}{name}/")
            if len(edits) > count:
                edited.add(prefix)
        return edits, edited

    def _seal(self, expected_entries: int) -> bytes:
        if layers:
            return b""
        if self._watch:
            self._watch.heard()
        # File times are coarse. Once this has passed, any write leaves a later one.
        settled_at = monotonic() + FRESH_NS / 1e9
        sealed: dict[str, _Sealed] = {}
        prefixes, entries = [""], 0
        for prefix in prefixes:
            stamps = _first_stamps_in(path := join(self.path, prefix))
            inner = tuple(f"{prefix}{name}/" for name, stamp in stamps.items() if not stamp)
            sealed[prefix] = (_mark_of(path), inner, marshal.dumps(stamps))
            prefixes += inner
            entries += len(stamps)
        if entries < expected_entries:
            raise OSError("No space is left for all of its files")
        self._sealed, self._edited = sealed, set()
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
    try:
        found = statuses_in(folder)
    except OSError:
        return None
    return {name: each for name, each in found.items() if not name.startswith(PARTIAL_UPLOAD)}


def _first_stamps_in(folder: str) -> dict[str, _Stamp]:
    if marks is not Marks.TREE:
        return {name: _stamp_of(status) for name, status in (_entries_of(folder) or {}).items()}
    # The end of a stamp says enough here, and needs no look at each file.
    changed_ns = os.stat(folder).st_ctime_ns
    with os.scandir(folder) as entries:
        return {
            each.name: () if each.is_dir(follow_symlinks=False) else (changed_ns, each.inode())
            for each in entries
        }


def _with_other_marks(root: str, prefixes: Iterable[str], sealed: dict[str, _Sealed]) -> set[str]:
    try:
        top = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return set(prefixes)
    try:
        return {each for each in prefixes if _mark_of(each or ".", top) != sealed[each][0]}
    finally:
        os.close(top)


def _mark_of(folder: str, start: int | None = None) -> _Mark:
    try:
        status = os.stat(folder, dir_fd=start)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_ino


def _slashes_in(prefix: str) -> Iterator[int]:
    return (index for index, character in enumerate(prefix) if character == "/")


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
