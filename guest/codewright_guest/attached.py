"""The supervisor as one more process in a container, jail or machine that is somebody else's.

It confines nothing. With `isLocal` that is the user's own machine, where it keeps no watch either.
"""

import os
import signal
import sys

from . import libraries
from .channel import Message
from .supervisor.processes import SessionProcesses
from .supervisor.relay import take_standard_streams
from .supervisor.runner_process import RunnerProcess, RunnerSetting, prepare_interpreter
from .supervisor.scratch import Scratch, install_time_zones
from .supervisor.supervisor import Supervisor
from .supervisor.watchdog import MemoryKills, Watchdog


def main(settings: Message) -> None:
    host = take_standard_streams()
    processes = SessionProcesses()
    processes.lead()
    prepare_interpreter()
    libraries.add_paths(settings.get("paths", []))
    signal.signal(signal.SIGTERM, lambda _number, _frame: sys.exit())
    scratch, limits = Scratch(settings), settings["limits"]

    def clear() -> None:
        scratch.empty()
        # A cell may have put a new folder in its place.
        os.chdir(folder)

    try:
        scratch.make()
        os.chdir(settings.get("workDir") or scratch.work)
        folder = os.getcwd()
        install_time_zones(scratch.path)

        setting = RunnerSetting(folder, limits["memoryMb"], processes, scratch.temporary, clear)
        watchers = () if settings.get("isLocal") else (Watchdog(processes, limits), MemoryKills())
        Supervisor(host, RunnerProcess(setting), *watchers).serve()
    finally:
        processes.kill_all()
        scratch.remove()
