"""Tells the host, as one line of JSON, what a kernel in this container would have."""

import json
import os
import shutil
import sys
import zoneinfo
from contextlib import suppress
from importlib import import_module

from ..channel import Message


def main(settings: Message) -> None:
    # Fails now, with its cause, if this Python lacks a part of the standard library.
    import_module("codewright_guest.supervisor.supervisor")

    folder = settings.get("workDir")
    facts = {
        "version": sys.version.split()[0],
        "isRoot": os.getuid() == 0,
        "hasShell": bool(shutil.which("bash") or shutil.which("sh")),
        "hasTimeZones": _has_time_zones(),
        "timeZone": os.environ.get("TZ")
        or os.path.realpath("/etc/localtime").split("zoneinfo/")[-1],
        "packages": _packages(),
        "unreadable": [path for path in settings["mounts"] if not os.access(path, os.R_OK)],
        "canWork": not folder or os.access(f"{folder}/", os.W_OK | os.X_OK),
    }
    print("\n" + json.dumps(facts))


def _has_time_zones() -> bool:
    with suppress(zoneinfo.ZoneInfoNotFoundError):
        return bool(zoneinfo.ZoneInfo("Europe/London"))
    return False


def _packages() -> dict[str, str]:
    """Versions by name, going by the folders' names, which is far quicker than reading them."""
    found: dict[str, str] = {}
    for path in sys.path:
        with suppress(OSError):
            for entry in sorted(os.listdir(path)):
                stem, suffix = os.path.splitext(entry)
                if suffix in (".dist-info", ".egg-info"):
                    name, version, *_ = [*stem.split("-"), ""]
                    found.setdefault(name, version)
    return found
