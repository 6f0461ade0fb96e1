"""Clears up after a supervisor that was killed in somebody else's container."""

from contextlib import suppress

from ..channel import Message
from ..supervisor.processes import Processes, all_pids, read_stat, send_signal
from ..supervisor.scratch import Scratch


class MarkedProcesses(Processes):
    """Those with a kernel's mark in their environment, and the rest of their sessions."""

    def __init__(self, mark: str) -> None:
        self._mark = mark.encode()
        self._sessions: set[bytes] = set()

    def members(self) -> list[int]:
        stats = {pid: read_stat(pid) for pid in all_pids()}
        sessions = {pid: stat[3] for pid, stat in stats.items() if stat and stat[0] != b"Z"}
        # 0 stands for any session whose leader is outside the container.
        self._sessions |= {sessions[pid] for pid in sessions if self._is_marked(pid)} - {b"0"}
        found = [pid for pid in sessions if sessions[pid] in self._sessions or self._is_marked(pid)]
        return [pid for pid in found if send_signal(pid, 0)]

    def _is_marked(self, pid: int) -> bool:
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            return self._mark in file.read().split(b"\0")
        return False


def main(settings: Message) -> None:
    MarkedProcesses(settings["mark"]).kill_all()
    Scratch(settings).remove()
