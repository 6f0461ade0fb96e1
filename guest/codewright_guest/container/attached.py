"""The supervisor as one more process in a container that is somebody else's."""

import os
import signal
import sys
from contextlib import suppress

from ..channel import Message
from ..native import linux
from ..supervisor.empty_folder import empty_folder
from ..supervisor.processes import SessionProcesses
from ..supervisor.runner_process import RunnerProcess, RunnerSetting, prepare_interpreter
from ..supervisor.standard_streams import take_standard_streams
from ..supervisor.supervisor import Supervisor
from ..supervisor.watchdog import Watchdog
from .cgroup import MemoryKills
from .scratch import install_time_zones, remove_scratch, scratch_folders


def main(settings: Message) -> None:
    host = take_standard_streams()
    processes = SessionProcesses()
    processes.lead()
    prepare_interpreter()
    signal.signal(signal.SIGTERM, lambda _number, _frame: sys.exit())

    try:
        scratch = _make_scratch(settings["id"])
        own_folders = [os.path.join(scratch, name) for name in ("work", "tmp")]
        for each in own_folders:
            os.mkdir(each)
        os.environ["TMPDIR"] = own_folders[1]
        os.chdir(settings.get("workDir") or own_folders[0])
        install_time_zones(scratch)

        def clear() -> None:
            for each in own_folders:
                empty_folder(each)

        setting = RunnerSetting(
            os.getcwd(),
            settings["limits"]["memoryMb"],
            processes,
            on_start=linux.become_guest,
            on_reset=clear,
            was_killed_for_memory=MemoryKills().has_grown,
        )
        Supervisor(host, RunnerProcess(setting), Watchdog(processes, settings["limits"])).serve()
    finally:
        processes.kill_all()
        remove_scratch(settings["id"])


def _make_scratch(kernel_id: str) -> str:
    for folder in scratch_folders(kernel_id):
        with suppress(OSError):
            os.mkdir(folder, 0o700)
            return folder
    sys.exit("neither /tmp nor /dev/shm can be written to")
