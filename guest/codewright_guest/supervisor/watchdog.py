"""Holds all of a kernel's processes together to its share of CPU and its memory."""

import os
import signal
from collections.abc import Container
from contextlib import suppress
from time import monotonic

from ..channel import Message
from .processes import Processes, read_stat

_BUSY_SECONDS = 0.05
_IDLE_SECONDS = 2.0
# How long a kernel may run at twice its share, and how long an excess is held against it.
_BURST_SECONDS = 0.25
_MAX_DEBT_SECONDS = 2.0
# The interpreter's own pages, which `RLIMIT_DATA` does not count against the limit either.
_SLACK_BYTES = 32 << 20

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_CPU_FIELDS, _RESIDENT_FIELD = slice(11, 15), 21

# For cgroup v2, and for v1.
_EVENT_FILES = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


class Watchdog:
    """Looks often while the kernel is at work, and ever less often while it is not."""

    def __init__(self, processes: Processes, limits: Message) -> None:
        self._processes = processes
        self._cpus: float = limits["cpus"]
        self._max_bytes: int = (limits["memoryMb"] << 20) + _SLACK_BYTES
        self._credit_seconds = _BURST_SECONDS * self._cpus
        self._used_seconds = 0.0
        self._is_paused = False
        self._looked_at = monotonic()
        self._interval = _BUSY_SECONDS
        self.due_at = self._looked_at + self._interval

    def expect_work(self) -> None:
        self._interval = _BUSY_SECONDS
        self.due_at = self._looked_at + _BUSY_SECONDS

    def look(self, spares: Container[int | None]) -> bool:
        """Pauses or resumes the kernel as its share demands. Says whether it is over its memory."""
        stats = self._stats()
        ticks = sum(int(field) for stat in stats.values() for field in stat[_CPU_FIELDS])
        times = os.times()
        self._share_cpu(ticks / _TICKS_PER_SECOND + times.children_user + times.children_system)

        # A fork or an exit in the middle of a measurement can make it count pages twice.
        return self._is_over(stats, spares) and self._is_over(self._stats(), spares)

    def _stats(self) -> dict[int, list[bytes]]:
        return {pid: stat for pid in self._processes.members() if (stat := read_stat(pid))}

    def _is_over(self, stats: dict[int, list[bytes]], spares: Container[int | None]) -> bool:
        resident = {
            pid: int(stat[_RESIDENT_FIELD]) * _PAGE_BYTES
            for pid, stat in stats.items()
            if pid not in spares
        }
        # Resident sizes count shared pages many times, so they only say when to measure properly.
        if sum(resident.values()) <= self._max_bytes:
            return False
        return sum(_own_bytes(pid, size) for pid, size in resident.items()) > self._max_bytes

    def _share_cpu(self, used_seconds: float) -> None:
        now = monotonic()
        spent = max(0.0, used_seconds - self._used_seconds)
        credit = self._credit_seconds + (now - self._looked_at) * self._cpus - spent
        lowest, highest = -_MAX_DEBT_SECONDS * self._cpus, _BURST_SECONDS * self._cpus
        self._credit_seconds = max(lowest, min(credit, highest))
        self._used_seconds, self._looked_at = used_seconds, now

        if self._is_paused or credit < 0:
            self._is_paused = credit < 0
            self._processes.signal_all(signal.SIGSTOP if self._is_paused else signal.SIGCONT)
        is_busy = spent > 0 or self._is_paused
        self._interval = _BUSY_SECONDS if is_busy else min(2 * self._interval, _IDLE_SECONDS)
        self.due_at = now + self._interval


def _own_bytes(pid: int, resident_bytes: int) -> int:
    """A process's share of the memory that no file backs. One that hides it is charged in full."""
    with suppress(FileNotFoundError, ProcessLookupError):
        try:
            with open(f"/proc/{pid}/smaps_rollup", "rb") as file:
                rows = [line.split() for line in file]
        except PermissionError:
            return resident_bytes
        shares = [int(row[1]) << 10 for row in rows if row[0] in (b"Pss_Anon:", b"Pss_Shmem:")]
        return sum(shares) if shares else resident_bytes
    return 0


class MemoryKills:
    """Counts the processes that Linux has killed for passing the container's limit."""

    def __init__(self) -> None:
        self._count = _read_count()

    def has_grown(self) -> bool:
        before, self._count = self._count, _read_count()
        return self._count > before


def _read_count() -> int:
    for path in _EVENT_FILES:
        with suppress(OSError), open(path) as file:
            return sum(int(line.split()[1]) for line in file if line.startswith("oom_kill "))
    return 0
