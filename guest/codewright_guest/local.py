"""The supervisor with no jail, speaking on stdin and stdout. Cells have the user's own rights."""

import os
import shutil
import signal
import sys
import tempfile

from . import libraries
from .channel import Message
from .supervisor.empty_folder import empty_folder
from .supervisor.processes import SessionProcesses
from .supervisor.runner_process import RunnerProcess, RunnerSetting, prepare_interpreter
from .supervisor.standard_streams import take_standard_streams
from .supervisor.supervisor import Supervisor


def main(settings: Message) -> None:
    host = take_standard_streams()
    processes = SessionProcesses()
    processes.lead()
    prepare_interpreter()
    libraries.add_paths(settings["paths"])
    signal.signal(signal.SIGTERM, lambda _number, _frame: sys.exit())
    folder = settings.get("workDir") or tempfile.mkdtemp(prefix="codewright-")

    def clear() -> None:
        if not settings.get("workDir"):
            empty_folder(folder)
        # A cell may have put a new folder in its place.
        os.chdir(folder)

    try:
        os.chdir(folder)
        memory_mb = settings["limits"]["memoryMb"]
        setting = RunnerSetting(os.getcwd(), memory_mb, processes, on_reset=clear)
        Supervisor(host, RunnerProcess(setting), None).serve()
    finally:
        processes.kill_all()
        if not settings.get("workDir"):
            shutil.rmtree(folder, ignore_errors=True)
