"""The supervisor with no jail, speaking on stdin and stdout. Cells have the user's own rights."""

import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress

from . import libraries
from .channel import Message
from .supervisor.processes import SessionProcesses
from .supervisor.runner_process import RunnerProcess, RunnerSetting, prepare_interpreter
from .supervisor.supervisor import Supervisor


def main(settings: Message) -> None:
    host = (os.dup(0), os.dup(1))
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    with suppress(OSError):
        os.setsid()
    if sys.platform == "linux":
        with suppress(ImportError):
            from .native.linux import adopt_orphans

            adopt_orphans()

    prepare_interpreter()
    libraries.add_paths(settings["paths"])
    signal.signal(signal.SIGTERM, lambda _number, _frame: sys.exit())
    processes = SessionProcesses()
    folder = settings.get("workDir") or tempfile.mkdtemp(prefix="codewright-")
    try:
        os.chdir(folder)
        setting = RunnerSetting(os.getcwd(), settings["limits"]["memoryMb"], processes)
        Supervisor(host, RunnerProcess(setting), None).serve()
    finally:
        processes.kill_all()
        if not settings.get("workDir"):
            shutil.rmtree(folder, ignore_errors=True)
