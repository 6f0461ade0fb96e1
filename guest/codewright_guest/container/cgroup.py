"""What the container's control group says of its memory."""

from contextlib import suppress

# For cgroup v2, and for v1.
_EVENT_FILES = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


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
