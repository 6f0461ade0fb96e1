"""The variables that the soak's cells work on. `freshVariables` in steps.js is their model."""

import asyncio  # noqa: F401 (later cells use it)
import errno
import itertools
import os
import socket
import time  # noqa: F401 (later cells use it)
from contextlib import suppress
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import urlopen

assert "total" not in globals(), "a stopped cell's variables are still there"

total = 1
items: list[str] = []
table: dict[str, list[int]] = {}
squares = (n * n for n in itertools.count())
journal = open("journal.txt", "a", encoding="utf-8")  # noqa: SIM115 (it outlives stops)


class Account:
    balance = 0

    def add(self, amount: int) -> int:
        self.balance += amount
        return self.balance


account = Account()
descriptors_at_first = 0


def count_descriptors() -> int:
    count = 0
    for descriptor in range(256):
        with suppress(OSError):
            os.fstat(descriptor)
            count += 1
    return count


def filler() -> str:
    """`tempfile` finds its folder by writing to it, which a full disk does not allow."""
    return os.path.join(os.environ.get("TMPDIR", "/tmp"), "filler")


def fill_disk() -> None:
    """Leaves no room for one more byte, until `free_disk`."""
    with open(filler(), "wb", buffering=0) as file:
        try:
            while True:
                file.write(b"x" * (1 << 18))
        except OSError as error:
            assert error.errno in (errno.ENOSPC, errno.EFBIG), error


def free_disk() -> None:
    os.remove(filler())


def fetch(url: str, text: str) -> str:
    try:
        with urlopen(url, text.encode()) as reply:
            return str(reply.read().decode())
    except (OSError, HTTPException):
        return "failed"


def fetch_as_program(url: str, text: str) -> str:
    """Through the kernel's proxy, where it has one."""
    if "http_proxy" not in os.environ:
        return fetch(url, text)
    proxy, body = urlsplit(os.environ["http_proxy"]), text.encode()
    with socket.create_connection((proxy.hostname, proxy.port or 0)) as link:
        link.sendall(f"POST {url} HTTP/1.0\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body)
        with link.makefile("rb") as reply:
            return reply.read().partition(b"\r\n\r\n")[2].decode()


def audit() -> dict[str, object]:
    return {
        "total": str(total),
        "items": items,
        "table": table,
        "square": next(squares),
        "balance": account.balance,
        "extras": sorted(name for name in globals() if name.startswith("extra_")),
        "files": sorted(os.listdir()),
        "newDescriptors": count_descriptors() - descriptors_at_first,
    }
