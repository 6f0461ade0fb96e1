"""System call filters: how to write one, and the calls that no kernel has a use for."""

import errno
import struct
from collections.abc import Iterable, Mapping

from .call_numbers import FIRST_RECENT, MACHINE, NUMBERS

_REFUSED = (
    # Namespaces and mounts
    *("chroot", "mount", "pivot_root", "setns", "umount2", "unshare"),
    # Other processes
    *("kcmp", "process_vm_readv", "process_vm_writev", "ptrace"),
    # Parts of Linux that no namespace divides, or that exploits favour
    *("add_key", "bpf", "fanotify_init", "keyctl", "modify_ldt", "open_by_handle_at"),
    *("perf_event_open", "personality", "quotactl", "request_key", "syslog", "uselib"),
    *("userfaultfd", "vmsplice"),
    # Memory that belongs to no process and no folder, and so to no limit
    *("memfd_create", "mq_open", "msgget", "semget", "shmget"),
)
# All other recent calls seem not to exist: so io_uring, clone3, the new mount calls, the x32 calls
# and whatever Linux adds next.
_RECENT_ALLOWED = (
    *("pidfd_send_signal", "pidfd_open", "close_range", "openat2", "faccessat2"),
    *("epoll_pwait2", "futex_waitv", "fchmodat2"),
)

_NAMESPACE_FLAGS = 0x7E020000
# Setting a terminal's line discipline loads drivers that exploits favour.
_SET_DISCIPLINE = 0x5423
# A lease or a delegation on a mounted file would hold up the host's own writes to it.
_SET_LEASE, _SET_DELEGATION = 1024, 1040

_AUDIT_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_LOAD, _MASK, _RETURN, _EQUALS, _AT_LEAST, _HAS_BITS = 0x20, 0x54, 0x06, 0x15, 0x35, 0x45


def _instruction(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value & 0xFFFFFFFF)


def _when(test: int, value: int, then: bytes) -> bytes:
    return _instruction(test, value, skip_if_false=len(then) // 8) + then


def _unless(test: int, value: int, then: bytes) -> bytes:
    return _instruction(test, value, skip_if_true=len(then) // 8) + then


def fail(number: int) -> bytes:
    return _instruction(_RETURN, 0x00050000 | number)


ALLOW = _instruction(_RETURN, 0x7FFF0000)
ASK_SUPERVISOR = _instruction(_RETURN, 0x7FC00000)
REFUSE = fail(errno.EPERM)


class Argument:
    """Tests the low half of an argument, which is all that Linux reads of an `int`.

    Each gives the code that does `then` if the test holds, and otherwise goes on.
    """

    def __init__(self, index: int, *, mask: int | None = None, high_half: bool = False) -> None:
        self._load = _instruction(_LOAD, _ARGUMENTS + 8 * index + 4 * high_half)
        if mask is not None:
            self._load += _instruction(_MASK, mask)

    def is_in(self, values: Iterable[int], then: bytes) -> bytes:
        return b"".join(self._load + _when(_EQUALS, value, then) for value in values)

    def is_not(self, value: int, then: bytes) -> bytes:
        return self._load + _unless(_EQUALS, value, then)

    def has_any(self, bits: int, then: bytes) -> bytes:
        return self._load + _when(_HAS_BITS, bits, then)


def compile_rules(rules: Mapping[str, bytes]) -> bytes:
    """A filter to lay over `build_filter`'s. What a call's rule does not decide is allowed."""
    cases = (
        _when(_EQUALS, number, rule + ALLOW)
        for name, rule in rules.items()
        if (number := NUMBERS[name]) is not None
    )
    return _instruction(_LOAD, _NUMBER) + b"".join(cases) + ALLOW


def build_filter(rules: Mapping[str, bytes], recent_allowed: Iterable[str] = ()) -> bytes:
    """The filter that both jails share, with a jail's own rules."""
    absent = fail(errno.ENOSYS)
    allowed = (NUMBERS[name] or 0 for name in (*_RECENT_ALLOWED, *recent_allowed))
    recent = b"".join(_when(_EQUALS, number, ALLOW) for number in allowed) + absent
    shared = {
        **dict.fromkeys(_REFUSED, REFUSE),
        "clone": Argument(0).has_any(_NAMESPACE_FLAGS, REFUSE),
        "ioctl": Argument(1).is_in([_SET_DISCIPLINE], REFUSE),
        # For one process only: a group's or a user's would include the supervisor.
        "setpriority": Argument(0).is_not(0, REFUSE),
        "fcntl": Argument(1).is_in([_SET_LEASE, _SET_DELEGATION], REFUSE),
    }
    return (
        _instruction(_LOAD, _ARCHITECTURE)
        + _unless(_EQUALS, _AUDIT_ARCHITECTURES[MACHINE], absent)
        + _instruction(_LOAD, _NUMBER)
        + _when(_AT_LEAST, FIRST_RECENT, recent)
        + compile_rules(
            {name: shared.get(name, b"") + rules.get(name, b"") for name in {**shared, **rules}}
        )
    )
