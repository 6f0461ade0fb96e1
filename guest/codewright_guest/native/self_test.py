"""Makes one jail and looks at it from inside, before any kernel is trusted to one."""

import os
import resource
import signal
import sys

from . import linux
from .jail import Jail

_LIMITS_PROCESSES, _FAILED, _NO_PROCESS_LIMIT = 0, 1, 2


def self_test(jail: Jail) -> None:
    """Exits if confinement does not hold. Turns the process limit off where it cannot work."""
    pid = jail.fork()
    if pid == 0:
        try:
            jail.lock()
            _check_confinement()
            os._exit(_LIMITS_PROCESSES if _process_limit_works() else _NO_PROCESS_LIMIT)
        except BaseException as error:
            print(error, file=sys.stderr, flush=True)
        finally:
            os._exit(_FAILED)

    outcome = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if outcome == _NO_PROCESS_LIMIT:
        jail.max_processes = None
    elif outcome != _LIMITS_PROCESSES:
        sys.exit("the self-test of a kernel's confinement failed")


def _check_confinement() -> None:
    with open("/proc/self/status") as file:
        status = {name: value.strip() for name, _, value in (line.partition(":") for line in file)}
    with open("/proc/net/dev") as file:
        has_traffic = any(line.split()[1] != "0" for line in list(file)[2:])

    checks = {
        "other processes are hidden": [name for name in os.listdir("/proc") if name.isdigit()]
        == ["1"],
        "capabilities are dropped": not any(int(status[name], 16) for name in ("CapPrm", "CapBnd")),
        "system calls are filtered": not _can_make_namespace(),
        "the root folder is read-only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
        "the network is its own": not has_traffic,
    }
    for claim, holds in checks.items():
        if not holds:
            raise RuntimeError(f"it is not true that {claim}")


def _can_make_namespace() -> bool:
    try:
        if linux.clone(linux.NEW_USERS) == 0:
            os._exit(0)
    except PermissionError:
        return False
    return True


def _process_limit_works() -> bool:
    """Before Linux 5.14 it counts all of a user's processes, not one namespace's."""
    resource.setrlimit(resource.RLIMIT_NPROC, (2, 2))
    for children in range(2):
        try:
            if os.fork() == 0:
                signal.pause()
                os._exit(0)
        except BlockingIOError:
            return children == 1
    return False
