"""The supervisor with no jail, speaking on stdin and stdout. Cells have the user's own rights."""

import os
import signal
import sys

from . import libraries
from .channel import Message
from .supervisor.processes import SessionProcesses
from .supervisor.relay import take_standard_streams
from .supervisor.runner_process import RunnerProcess, RunnerSetting, prepare_interpreter
from .supervisor.scratch import Scratch
from .supervisor.supervisor import Supervisor


def main(settings: Message) -> None:
    host = take_standard_streams()
    processes = SessionProcesses()
    processes.lead()
    prepare_interpreter()
    libraries.add_paths(settings["paths"])
    signal.signal(signal.SIGTERM, lambda _number, _frame: sys.exit())
    scratch = Scratch([os.path.realpath(settings["temporary"])], settings)
    scratch.make()
    folder = settings.get("workDir") or scratch.work

    def clear() -> None:
        scratch.empty()
        # A cell may have put a new folder in its place.
        os.chdir(folder)

    try:
        os.chdir(folder)
        memory_mb = settings["limits"]["memoryMb"]
        setting = RunnerSetting(
            os.getcwd(), memory_mb, processes, scratch.temporary, on_reset=clear
        )
        Supervisor(host, RunnerProcess(setting), None).serve()
    finally:
        processes.kill_all()
        scratch.remove()
