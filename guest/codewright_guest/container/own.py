"""The supervisor as pid 1 of a container that holds only its kernel. Docker keeps the limits."""

import os
import resource

from .. import workspace
from ..channel import Message
from ..native import linux
from ..native.baseline import copy_baseline
from ..supervisor.processes import NamespaceProcesses
from ..supervisor.relay import take_standard_streams
from ..supervisor.runner_process import RunnerProcess, RunnerSetting, prepare_interpreter
from ..supervisor.scratch import empty_folder, install_time_zones
from ..supervisor.supervisor import Supervisor
from ..supervisor.watchdog import MemoryKills
from .watch import FolderWatch

# The container's limit covers the supervisor and the spare too. Leaving them room means that most
# cells get a MemoryError, with its traceback, before Linux has to kill one.
_RESERVED_MB = 24
_GIT_SETTINGS = "/dev/shm/.gitconfig"


def main(settings: Message) -> None:
    host = take_standard_streams()
    linux.set_dumpable(False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    prepare_interpreter()
    # Only now, since the image's own home may hold packages.
    os.environ["HOME"] = "/tmp"
    os.environ.setdefault("USER", "user")
    os.environ.setdefault("GIT_CONFIG_SYSTEM", _GIT_SETTINGS)
    os.chdir(settings["folder"])

    def clear() -> None:
        for folder in settings["scratch"]:
            # A mount that keeps its own path may lie here.
            ways = (os.path.relpath(mount, folder) for mount in settings["mounts"])
            empty_folder(folder, keep={way.split("/")[0] for way in ways})
        install_time_zones("/dev/shm")
        with open(_GIT_SETTINGS, "w") as file:
            file.write(f"{settings['gitSettings']}[include]\npath = /etc/gitconfig\n")

    clear()
    if baseline := settings.get("baseline"):
        copy_baseline(baseline, settings["folder"], settings["copiers"])
    workspace.watch_of = FolderWatch
    memory_mb = settings["limits"]["memoryMb"] - _RESERVED_MB
    setting = RunnerSetting(settings["folder"], memory_mb, NamespaceProcesses(), on_reset=clear)
    Supervisor(host, RunnerProcess(setting), memory_kills=MemoryKills()).serve()
