"""Holds all of a kernel's processes together to its share of CPU, its memory and its disk."""

import os
import signal
from collections.abc import Container, Iterable
from contextlib import suppress
from enum import Enum
from math import log
from time import monotonic, process_time
from typing import Protocol

from ..channel import Message
from .processes import Processes, read_stat, threads_of

_BUSY_SECONDS = 0.05
_IDLE_SECONDS = 2.0
# How long a kernel may run at twice its share, and how long an excess is held against it.
_BURST_SECONDS = 0.25
_MAX_DEBT_SECONDS = 2.0
# The interpreter's own pages, which `RLIMIT_DATA` does not count against the limit either.
_SLACK_BYTES = 32 << 20

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_CPU_FIELDS, _NICE_FIELD, _THREADS_FIELD, _RESIDENT_FIELD = slice(11, 15), 16, 17, 21
# Each step of niceness divides a thread's share of a busy core by this.
_NICE_STEP, _NICEST = 1.25, 19

# For cgroup v2, and for v1.
_EVENT_FILES = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


class Excess(Enum):
    MEMORY = "its processes together ran out of memory"
    DISK = "its files grew far past limits.diskMb"


class Disk(Protocol):
    """The limit on a kernel's files, where no file system of its own keeps it."""

    def look(self, was_busy: bool) -> bool: ...

    def set_loading(self, is_loading: bool) -> None: ...


class Watchdog:
    """Looks often while the kernel is at work, and ever less often while it is not."""

    def __init__(self, processes: Processes, limits: Message, disk: Disk | None = None) -> None:
        self._processes = processes
        self._disk = disk
        self._cpus: float = limits["cpus"]
        self._crowd = 2 * max(2, len(os.sched_getaffinity(0)))
        self._max_bytes: int = (limits["memoryMb"] << 20) + _SLACK_BYTES
        self._credit_seconds = _BURST_SECONDS * self._cpus
        self._used_seconds, self._own_seconds = 0.0, process_time()
        self._is_paused = False
        self._looked_at = monotonic()
        self._interval = _BUSY_SECONDS
        self.due_at = self._looked_at + self._interval

    def expect_work(self) -> None:
        self._interval = _BUSY_SECONDS
        # Not at once, which would hold up the answer to a short request.
        self.due_at = min(self.due_at, monotonic() + _BUSY_SECONDS)

    def forgive(self) -> None:
        """Once a cell has been stopped, what it used is not held against the undoing."""
        self._used_seconds, self._own_seconds = _cpu_seconds(self._stats()), process_time()
        self._credit_seconds = _BURST_SECONDS * self._cpus

    def set_loading(self, is_loading: bool) -> None:
        if self._disk:
            self._disk.set_loading(is_loading)

    def look(self, runner: int | None, spares: Container[int | None]) -> Excess | None:
        """Pauses or resumes the kernel as its share demands. Says which limit it must stop for."""
        # What the supervisor does for a kernel between looks comes out of that kernel's share.
        self._credit_seconds -= process_time() - self._own_seconds
        stats = self._stats()
        if sum(int(stat[_THREADS_FIELD]) for stat in stats.values()) > self._crowd:
            self._calm_crowd((pid for pid in stats if pid not in spares), runner)
        used_seconds = _cpu_seconds(stats)
        was_busy = used_seconds > self._used_seconds
        self._share_cpu(used_seconds)

        # A fork or an exit in the middle of a measurement can make it count pages twice.
        lacks_memory = self._is_over(stats, spares) and self._is_over(self._stats(), spares)
        lacks_disk = self._disk and self._disk.look(was_busy)
        self._own_seconds = process_time()
        return Excess.MEMORY if lacks_memory else Excess.DISK if lacks_disk else None

    def _calm_crowd(self, pids: Iterable[int], runner: int | None) -> None:
        """Linux shares a core by thread. A crowd of busy ones is made to weigh as `cpus` do.

        Niceness cannot be taken back, so it is kept from the runner and its spares, in which later
        cells run. A sleeping spare looks busy too, each time the kernel is resumed.
        """
        threads = ((pid, each) for pid in pids for each in threads_of(pid) if each != runner)
        stats = {each: read_stat(f"{pid}/task/{each}") for pid, each in threads}
        busy = {each: stat for each, stat in stats.items() if stat and stat[0] == b"R"}
        if len(busy) <= self._crowd:
            return
        steps = round(log(len(busy) / max(1, self._cpus), _NICE_STEP))
        nice = min(_NICEST, os.getpriority(os.PRIO_PROCESS, 0) + steps)
        for thread, stat in busy.items():
            if int(stat[_NICE_FIELD]) < nice:
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, thread, nice)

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


def _cpu_seconds(stats: dict[int, list[bytes]]) -> float:
    ticks = sum(int(field) for stat in stats.values() for field in stat[_CPU_FIELDS])
    times = os.times()
    return ticks / _TICKS_PER_SECOND + times.children_user + times.children_system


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
