"""Puts the guest's parsers to work on what the fuzz tests give. It runs in a kernel."""

import ast
import json
import os
from typing import Any

from codewright_guest import values
from codewright_guest.channel import Channel, HostGoneError, encode_frame
from codewright_guest.supervisor.relay import Inlet


def relay(chunks: list[bytes]) -> list[bytes]:
    """The frames that a supervisor passes on."""
    readable, writable = os.pipe()
    inlet, frames = Inlet(readable), []
    for chunk in chunks:
        os.write(writable, chunk)
        frames += inlet.read() or []
    os.close(writable)
    assert inlet.read() is None
    os.close(readable)
    return frames


def echo(stream: bytes) -> tuple[bytes, str]:
    """Each frame that a runner receives, written again, and what ended the stream."""
    readable, writable = os.pipe()
    os.write(writable, stream)
    os.close(writable)
    channel, echoed = Channel(readable, -1), b""
    try:
        while True:
            echoed += encode_frame(*channel.receive())
    except HostGoneError:
        return echoed, "end"
    except ValueError:
        return echoed, "refusal"
    finally:
        os.close(readable)


def recode(batch: list[Any]) -> list[Any]:
    """Each value decoded and encoded again, in a list that is empty if it was refused."""
    return [_recode_one(encoded) for encoded in batch]


def _recode_one(encoded: Any) -> list[Any]:
    try:
        return [json.loads(values.encode_plain(values.decode(encoded)))]
    except (AttributeError, KeyError, TypeError, ValueError):
        # Only the host writes what the guest decodes, so any plain error will do.
        return []


def signatures(source: bytes) -> list[object]:
    """Each function's name, parameters and whether they are required, and any `**`."""
    compile(source, "tools.py", "exec")
    found: list[object] = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef):
            names = [each.arg for each in node.args.args]
            required = len(names) - len(node.args.defaults)
            parameters = [(name, index < required) for index, name in enumerate(names)]
            found.append((node.name, parameters, node.args.kwarg is not None))
    return found
