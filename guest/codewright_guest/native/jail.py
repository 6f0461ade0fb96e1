"""What the fork server needs of a way to confine kernels."""

import os
import resource
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NoReturn

_MAX_OPEN_FILES = 1024
MAX_TERMINALS = 16
# A spare, and one that it is replacing.
SPARES = 2


class Jail(ABC):
    """Made in the server's first process, which imports no package."""

    # Known once `self_test` has returned.
    limits_processes = True

    @abstractmethod
    def self_test(self) -> None:
        """Makes one jail and looks at it from inside. Exits if confinement does not hold."""

    @abstractmethod
    def confine_server(self) -> None:
        """In the process that goes on to import the packages and fork the kernels."""

    @abstractmethod
    def fork(self) -> int:
        """The child is a kernel's supervisor."""

    @abstractmethod
    def serve(self, connection: socket.socket) -> None:
        """In that child. It may be long before the host speaks. Returns when the host is gone."""

    def close_kernel(self) -> NoReturn:
        os._exit(0)

    def wait_for(self, server: int) -> None:
        os.waitpid(server, 0)

    def close(self) -> NoReturn:
        """In the first process, once no more kernels will be made."""
        os._exit(0)


def limit(kind: int, value: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    allowed = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
    resource.setrlimit(kind, (allowed, allowed))


def limit_files() -> None:
    limit(resource.RLIMIT_NOFILE, _MAX_OPEN_FILES)
    limit(resource.RLIMIT_CORE, 0)


def require_all(checks: Mapping[str, bool]) -> None:
    for claim, holds in checks.items():
        if not holds:
            raise RuntimeError(f"it is not true that {claim}")


def fail_self_test() -> NoReturn:
    sys.exit("the self-test of a kernel's confinement failed")


def status_of(process: int | str) -> dict[str, str]:
    with open(f"/proc/{process}/status", errors="replace") as file:
        return {name: value.strip() for name, _, value in (line.partition(":") for line in file)}
