"""The supervisor as one more process in a container, jail or machine that is somebody else's."""

import os
import signal
import sys

from ..channel import Message
from ..native import linux
from ..supervisor.processes import SessionProcesses
from ..supervisor.relay import take_standard_streams
from ..supervisor.runner_process import RunnerProcess, RunnerSetting, prepare_interpreter
from ..supervisor.scratch import SCRATCH_PARENTS, Scratch, install_time_zones
from ..supervisor.supervisor import Supervisor
from ..supervisor.watchdog import MemoryKills, Watchdog


def main(settings: Message) -> None:
    host = take_standard_streams()
    processes = SessionProcesses()
    processes.lead()
    prepare_interpreter()
    signal.signal(signal.SIGTERM, lambda _number, _frame: sys.exit())

    scratch = Scratch(SCRATCH_PARENTS, settings)
    try:
        scratch.make()
        os.chdir(settings.get("workDir") or scratch.work)
        install_time_zones(scratch.path)

        setting = RunnerSetting(
            os.getcwd(),
            settings["limits"]["memoryMb"],
            processes,
            scratch.temporary,
            on_start=linux.become_guest,
            on_reset=scratch.empty,
            was_killed_for_memory=MemoryKills().has_grown,
        )
        Supervisor(host, RunnerProcess(setting), Watchdog(processes, settings["limits"])).serve()
    finally:
        processes.kill_all()
        scratch.remove()
