"""The filter that takes from a kernel the system calls that ordinary code has no use for."""

import errno
import socket
import struct

from .linux import ARCHITECTURES, MACHINE

# Each has its numbers on x86_64 and on aarch64.
_REFUSED = {
    # Namespaces and mounts
    "chroot": (161, 51),
    "mount": (165, 40),
    "pivot_root": (155, 41),
    "setns": (308, 268),
    "umount2": (166, 39),
    "unshare": (272, 97),
    # Other processes
    "kcmp": (312, 272),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "ptrace": (101, 117),
    "setpriority": (141, 140),
    # Parts of Linux that no namespace divides, or that exploits favour
    "add_key": (248, 217),
    "bpf": (321, 280),
    "fanotify_init": (300, 262),
    "keyctl": (250, 219),
    "modify_ldt": (154, None),
    "open_by_handle_at": (304, 265),
    "perf_event_open": (298, 241),
    "personality": (135, 92),
    "quotactl": (179, 60),
    "request_key": (249, 218),
    "syslog": (103, 116),
    "userfaultfd": (323, 282),
    "vmsplice": (278, 75),
    # Memory that belongs to no process and no folder, and so to no limit
    "memfd_create": (319, 279),
    "mq_open": (240, 180),
    "msgget": (68, 186),
    "semget": (64, 190),
    "shmget": (29, 194),
}
# Refused only when aimed at the supervisor.
_SPARING_PID_1 = {
    "prlimit64": (302, 261),
    "sched_setattr": (314, 274),
    "sched_setscheduler": (144, 119),
}
_MAKING_SOCKETS = {"socket": (41, 198), "socketpair": (53, 199)}
_CLONING = {"clone": (56, 220)}
# Refused only to set a terminal's line discipline, which loads drivers that exploits favour.
_CONTROLLING_DEVICES = {"ioctl": (16, 29)}
_SET_DISCIPLINE = 0x5423

# From 424 up, numbers are the same everywhere. All but these seem not to exist: so io_uring,
# clone3, the new mount calls, the x32 calls and whatever Linux adds next.
_FIRST_RECENT = 424
_RECENT_ALLOWED = {
    "pidfd_send_signal": 424,
    "pidfd_open": 434,
    "close_range": 436,
    "openat2": 437,
    "faccessat2": 439,
    "epoll_pwait2": 441,
    "futex_waitv": 449,
    "fchmodat2": 452,
}

_AUDIT_ARCHITECTURE = (0xC000003E, 0xC00000B7)
_NAMESPACE_FLAGS = 0x7E020000
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_EQUALS, _AT_LEAST, _HAS_BITS = 0x15, 0x35, 0x45


def _instruction(code: int, value: int, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, 0, skip_if_false, value)


def _load(field: int) -> bytes:
    return _instruction(0x20, field)


def _when(test: int, value: int, then: bytes) -> bytes:
    return _instruction(test, value, len(then) // 8) + then


def _fail(number: int) -> bytes:
    return _instruction(0x06, 0x00050000 | number)


_ALLOW = _instruction(0x06, 0x7FFF0000)


def build_filter() -> bytes:
    column = ARCHITECTURES.index(MACHINE)
    refuse = _fail(errno.EPERM)
    families = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6)
    usual_families = b"".join(_when(_EQUALS, family, _ALLOW) for family in families)
    first_argument = _load(_FIRST_ARGUMENT)

    recent = b"".join(_when(_EQUALS, number, _ALLOW) for number in _RECENT_ALLOWED.values())
    rules = _load(_NUMBER) + _when(_AT_LEAST, _FIRST_RECENT, recent + _fail(errno.ENOSYS))
    for calls, verdict in (
        (_REFUSED, refuse),
        (_SPARING_PID_1, first_argument + _when(_EQUALS, 1, refuse) + _ALLOW),
        (_MAKING_SOCKETS, first_argument + usual_families + _fail(errno.EAFNOSUPPORT)),
        (_CLONING, first_argument + _when(_HAS_BITS, _NAMESPACE_FLAGS, refuse) + _ALLOW),
        (
            _CONTROLLING_DEVICES,
            _load(_SECOND_ARGUMENT) + _when(_EQUALS, _SET_DISCIPLINE, refuse) + _ALLOW,
        ),
    ):
        for numbers in calls.values():
            if (number := numbers[column]) is not None:
                rules += _when(_EQUALS, number, verdict)

    own_architecture = _when(_EQUALS, _AUDIT_ARCHITECTURE[column], rules + _ALLOW)
    return _load(_ARCHITECTURE) + own_architecture + _fail(errno.ENOSYS)
