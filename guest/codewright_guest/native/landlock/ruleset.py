"""Landlock itself: which files a process may use, and whom it may signal or trace."""

import os
import struct
from collections.abc import Collection, Iterable, Iterator

from ..linux import system_call

_EXECUTE, WRITE_FILE, READ_FILE, READ_FOLDER = 1, 2, 4, 8
_MAKE_DEVICES, MAKE_SOCKET, MOVE = 1 << 6 | 1 << 11, 1 << 9, 1 << 13
_TRUNCATE, _CONTROL_DEVICE, _REACH_SOCKET = 1 << 14, 1 << 15, 1 << 16

READ = _EXECUTE | READ_FILE | READ_FOLDER
USE_DEVICE = READ_FILE | WRITE_FILE | _TRUNCATE | _CONTROL_DEVICE
_EVERYTHING = (1 << 17) - 1
OWN = _EVERYTHING & ~_MAKE_DEVICES
# The rest are for folders only.
_OF_FILES = USE_DEVICE | _EXECUTE | _REACH_SOCKET

# The version of Landlock that brought each.
MOVE_SINCE, TRUNCATE_SINCE, _TCP_SINCE, SCOPES_SINCE = 2, 3, 4, 6
_SINCE = {MOVE: MOVE_SINCE, _TRUNCATE: TRUNCATE_SINCE, _CONTROL_DEVICE: 5, _REACH_SOCKET: 9}
_BIND_AND_CONNECT = _SOCKETS_AND_SIGNALS = 0b11

# The rights that a process has at a path, and beneath it.
Grant = tuple[str, int]


def version() -> int:
    """0 where it cannot be used."""
    ask_version = 1
    try:
        return system_call("landlock_create_ruleset", None, 0, ask_version)
    except OSError:
        return 0


def restrict(abi: int, grants: Iterable[Grant], handled: int = _EVERYTHING) -> None:
    """Takes away the `handled` rights but for `grants`, from this process and all that it starts.

    They cannot trace, or from version 6 signal, any process that is not under this layer too.
    """
    handled &= ~sum(right for right, since in _SINCE.items() if abi < since)
    network = _BIND_AND_CONNECT if abi >= _TCP_SINCE else 0
    scopes = _SOCKETS_AND_SIGNALS if abi >= SCOPES_SINCE else 0
    # An older Linux takes a longer description, if the fields that it does not know are zero.
    described = struct.pack("3Q", handled, network, scopes)
    ruleset = system_call("landlock_create_ruleset", described, len(described), 0)
    try:
        for path, rights in grants:
            _add_rule(ruleset, path, rights & handled)
        system_call("landlock_restrict_self", ruleset, 0)
    finally:
        os.close(ruleset)


def _add_rule(ruleset: int, path: str, rights: int) -> None:
    try:
        try:
            descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY)
        except NotADirectoryError:
            descriptor, rights = os.open(path, os.O_PATH), rights & _OF_FILES
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return
    try:
        path_beneath = 1
        rule = struct.pack("=Qi", rights, descriptor)
        if rights:
            system_call("landlock_add_rule", ruleset, path_beneath, rule, 0)
    finally:
        os.close(descriptor)


def readable_but(path: str, hidden: Collection[str]) -> Iterator[Grant]:
    """Landlock only adds rights, so a folder with a hidden one in it is granted piece by piece.

    The names in the hidden folder can still be listed. All paths must be real ones.
    """
    if path in hidden:
        return
    if not any(each.startswith(f"{path}/") for each in hidden):
        yield path, READ
        return
    yield path, READ_FOLDER
    for entry in os.scandir(path):
        # A rule for a link would be one for whatever it leads to.
        if not entry.is_symlink():
            yield from readable_but(entry.path, hidden)
