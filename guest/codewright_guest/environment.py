"""The variables and the time zone that a kernel's user has chosen."""

import os
import sys
import time

from .channel import Message

_ZONE_FILES = "/usr/share/zoneinfo"


def set_environment(request: Message, temporary: str) -> None:
    variables: dict[str, str] = request.get("env", {})
    os.environ.update(variables)
    sys.path[:0] = filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))

    zone = request.get("timeZone", "UTC")
    if zone == "UTC" and not time.timezone and not time.daylight:
        return
    os.environ["TZ"] = zone
    # On WebAssembly the process itself has the zone.
    if sys.platform != "emscripten":
        if not os.path.isfile(f"{_ZONE_FILES}/{zone}"):
            os.environ["TZ"] = f":{_write_zone_file(zone, temporary)}"
        time.tzset()


def _write_zone_file(zone: str, folder: str) -> str:
    """Without a file for it, the C library would take the zone for UTC, and say nothing."""
    from importlib.resources import files

    path = os.path.join(folder, f".zone-{zone.replace('/', '-')}")
    with open(path, "wb") as file:
        file.write(files("tzdata").joinpath(f"zoneinfo/{zone}").read_bytes())
    return path
