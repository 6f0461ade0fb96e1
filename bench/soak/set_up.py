"""The variables that the soak's cells work on. `freshVariables` in steps.js is their model."""

import asyncio  # noqa: F401 (later cells use it)
import itertools
import os
import time  # noqa: F401 (later cells use it)
from contextlib import suppress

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
