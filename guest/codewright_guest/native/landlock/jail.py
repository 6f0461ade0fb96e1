"""Puts the Landlock jail together, from three layers that each lie within the one before.

1. The fork server can read what kernels can, and /proc, and write among the kernels' folders.
2. A supervisor is shut off from the other kernels' processes.
3. A runner has only its own folders, and a filter that passes some calls to its supervisor.

The server's first process stays outside. Supervisors are its children, so that it can clear up
after one that is killed.
"""

import os
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from ... import workspace
from ...channel import Message
from ...supervisor.processes import children_of, send_signal, threads_of
from .. import linux
from ..jail import Jail, fail_self_test, limit_files, status_of
from . import filters, ruleset
from .folders import first_folder_in, sweep
from .kernel import Kernel, Plan, use_as_home
from .ruleset import OWN, READ, USE_DEVICE, WRITE_FILE, Grant, readable_but
from .self_test import self_test

# What libraries read to learn how many cores and how much memory there are.
_FIGURES = [f"/sys/{name}" for name in ("devices/system/cpu", "devices/system/node", "fs/cgroup")]
_DEVICES = [
    (f"/dev/{name}", USE_DEVICE) for name in ("null", "zero", "full", "random", "urandom", "tty")
]


class LandlockJail(Jail):
    def __init__(self, settings: Message) -> None:
        if not (abi := min(ruleset.version(), settings["landlockAbi"])):
            sys.exit("Landlock is missing, turned off or forbidden here")
        linux.drop_capabilities()
        linux.adopt_orphans()
        limit_files()

        self._home = first_folder_in(settings["temporary"])
        home = self._home.path
        self._base = os.path.dirname(home)
        os.environ["PATH"] = os.environ["PATH"].replace("{home}", home)
        self._visible: list[str] = [*settings["visible"], *_FIGURES]
        self._hidden: list[str] = settings["hidden"]
        baselines: str = settings.get("baselines", {}).get("folder", "")
        workspace.marks = workspace.Marks.FOLDER if baselines else None
        self._plan = Plan(
            abi=abi,
            base=self._base,
            limits=settings["limits"],
            grants=[*_outlines([*self._visible, home], self._base), *_DEVICES],
            filter=filters.runner_filter(abi, sees_all_writes=bool(baselines)),
            baselines=baselines,
            stand_ins=_furnish(home, settings["executable"], settings["etc"]),
        )
        self._kernel: Kernel | None = None

    def self_test(self) -> None:
        if (pid := os.fork()) == 0:
            try:
                self.confine_server()
                self._kernel = Kernel(self._plan)
                self_test(self._kernel, outside=self._home.path)
                self.close_kernel()
            except BaseException as error:
                print(error, file=sys.stderr, flush=True)
            finally:
                os._exit(1)

        # Whatever a host that was killed has left.
        sweep(self._base)
        if os.waitpid(pid, 0)[1]:
            sweep(self._base)
            self._leave()
            fail_self_test()

    def confine_server(self) -> None:
        linux.die_with_parent()
        linux.die_first()
        use_as_home(f"{self._home.path}/tmp")
        visible = [grant for path in self._visible for grant in readable_but(path, self._hidden)]
        terminals = [("/dev/ptmx", USE_DEVICE), ("/dev/pts", USE_DEVICE)]
        # A supervisor reads and writes its guests' memory there.
        own = [("/proc", READ | WRITE_FILE), (self._base, OWN), *terminals]
        own += [(self._plan.baselines, READ)] if self._plan.baselines else []
        ruleset.restrict(self._plan.abi, [*visible, *_DEVICES, *own])
        linux.filter_system_calls(filters.server_filter())

    def fork(self) -> int:
        return linux.clone(linux.SAME_PARENT)

    def serve(self, connection: socket.socket) -> None:
        self._kernel = Kernel(self._plan)
        self._kernel.serve(connection)

    def close_kernel(self) -> NoReturn:
        try:
            if self._kernel:
                self._kernel.close()
                os._exit(0)
        finally:
            os._exit(1)

    def wait_for(self, server: int) -> None:
        while self._reap_one() != server:
            pass

    def close(self) -> NoReturn:
        with suppress(ChildProcessError):
            self.wait_for(0)
        self._leave()
        os._exit(0)

    def _reap_one(self) -> int:
        pid, status = os.wait()
        if status:
            self._clear_up()
        return pid

    def _clear_up(self) -> None:
        """Ends the guests whose supervisor has died. As each dies, its own children come here."""
        # The server has one filter more than this process, and a guest has two.
        most = _filters_on(os.getpid()) + 1
        while strays := [pid for pid in children_of(os.getpid()) if _filters_on(pid) > most]:
            for pid in strays:
                send_signal(pid, signal.SIGKILL)
            for pid in strays:
                os.waitpid(pid, 0)
        sweep(self._base)

    def _leave(self) -> None:
        with suppress(OSError):
            self._home.remove()
            os.rmdir(self._base)


def _outlines(paths: list[str], base: str) -> list[Grant]:
    """A few folders that hold all the paths, but not `base`, /dev or /proc.

    A right must be given by every layer, so the server's decides the detail. Each kernel then has
    a handful of rules to make, and not hundreds.
    """

    def outline(path: str) -> str:
        parent = os.path.dirname(path)
        holds_more = any(f"{each}/".startswith(f"{parent}/") for each in (base, "/dev", "/proc"))
        return path if parent == "/" or holds_more else outline(parent)

    return [(path, READ) for path in {*map(outline, paths)}]


def _filters_on(pid: int) -> int:
    """A process's first thread may have ended, and then shows none."""
    counts = [0]
    for thread in threads_of(pid):
        with suppress(OSError):
            counts.append(int(status_of(thread)["Seccomp_filters"]))
    return max(counts)


def _furnish(home: str, executable: str, etc: str) -> dict[str, str]:
    """Makes `home` an empty virtual environment. Gives the files that stand in for the host's."""
    for name in ("bin", "tmp"):
        os.mkdir(f"{home}/{name}")
    for name in ("python", "python3"):
        os.symlink(executable, f"{home}/bin/{name}")
    if sys.executable == executable:
        # Started by its own path, Python would look among its hidden packages.
        sys.executable = f"{home}/bin/python"
    texts = {
        "pyvenv.cfg": f"home = {os.path.dirname(executable)}\ninclude-system-site-packages = false",
        "passwd": f"user:x:{os.getuid()}:{os.getgid()}::/nonexistent:/bin/sh",
        "group": f"user:x:{os.getgid()}:",
    }
    for name, text in texts.items():
        with open(f"{home}/{name}", "w") as file:
            print(text, file=file)
    places = {"passwd": home, "group": home, "hosts": etc}
    return {f"/etc/{name}": f"{folder}/{name}" for name, folder in places.items()}
