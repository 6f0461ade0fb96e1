"""Rebuilds guest/data/tzdata.zip, which gives `zoneinfo` its data where the system has none.

Run `pip install --upgrade tzdata`, then this script. Only the IANA database's compiled files,
which are in the public domain, are taken from that package.
"""

import importlib
import zipfile
from importlib.resources import files
from pathlib import Path, PurePosixPath

TARGET = Path(__file__).parent.parent / "guest" / "data" / "tzdata.zip"


def main() -> None:
    source = files("tzdata")
    zones = source.joinpath("zones").read_text().split()
    version = importlib.import_module("tzdata").IANA_VERSION

    contents = {"tzdata/zones": "".join(f"{zone}\n" for zone in zones).encode()}
    for zone in zones:
        path = PurePosixPath("tzdata/zoneinfo", zone)
        contents[str(path)] = source.joinpath(f"zoneinfo/{zone}").read_bytes()
        for folder in list(path.parents)[:-1]:
            contents[f"{folder}/__init__.py"] = b""
    contents["tzdata/__init__.py"] = f'IANA_VERSION = "{version}"\n'.encode()

    with zipfile.ZipFile(TARGET, "w") as archive:
        for name in sorted(contents):
            archive.writestr(zipfile.ZipInfo(name), contents[name], zipfile.ZIP_DEFLATED)
    print(f"Wrote {len(zones)} zones of release {version}.")


if __name__ == "__main__":
    main()
