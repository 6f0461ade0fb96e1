"""What becomes of each system call that Landlock does not cover."""

import errno
import fcntl
import os
import resource
import signal
import socket

from ..linux import AT_FDCWD
from ..seccomp import ALLOW, ASK_SUPERVISOR, REFUSE, Argument, build_filter, compile_rules, fail
from .ruleset import SCOPES_SINCE, TRUNCATE_SINCE

_ABSENT = fail(errno.ENOSYS)
_UNSUPPORTED = fail(errno.EOPNOTSUPP)

_SET_OWNER_EX = 15
_SOCKET_KIND_BITS = 0xF
NEW_LISTENER = 1 << 3

_TERMINAL_REQUESTS = 0x5400
# Typing into a terminal, and the console's own requests.
_TERMINAL_ABUSES = (0x5412, 0x541C, 0x541D)


def server_filter() -> bytes:
    """For the fork server, and so for its kernels too. Nothing here needs the supervisor."""
    attributes = (
        f"{prefix}{verb}xattr"
        for prefix in ("", "l", "f")
        for verb in ("get", "set", "list", "remove")
    )
    rules = {
        # A datagram can be sent to any address, with no `connect` to look at.
        "socket": _unix_only(socket.SOCK_STREAM),
        "socketpair": _unix_only(socket.SOCK_STREAM, socket.SOCK_SEQPACKET),
        # With no namespace, these would reach the host's own queues, semaphores and memory.
        **dict.fromkeys(("mq_unlink", "msgctl", "msgrcv", "msgsnd", "shmat", "shmctl"), REFUSE),
        **dict.fromkeys(("semctl", "semop", "semtimedop"), REFUSE),
        # Landlock lets these watch any folder, and read or change any file's attributes.
        **dict.fromkeys(("inotify_init", "inotify_init1"), _ABSENT),
        **dict.fromkeys(attributes, _UNSUPPORTED),
        # No C library has used these for years.
        **dict.fromkeys(("futimesat", "utime", "utimes"), _ABSENT),
        "ioprio_set": REFUSE,
        # It could take any amount of disk at once. The C library falls back to writing.
        "fallocate": _UNSUPPORTED,
        # An owner gets a file's signals.
        "fcntl": Argument(1).is_in((fcntl.F_SETOWN, _SET_OWNER_EX), REFUSE),
    }
    landlock = ("landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self")
    return build_filter(rules, landlock)


def runner_filter(abi: int, *, sees_all_writes: bool = False) -> bytes:
    """Laid over the server's, for the model's code. `Broker` has a method for each call it asks."""
    unless_own = Argument(0).is_not(0, ASK_SUPERVISOR)
    sets_limit = Argument(2).is_not(0, REFUSE) + Argument(2, high_half=True).is_not(0, REFUSE)
    always = (
        *("clone", "fork", "vfork", "bind", "connect", "creat", "unlink"),
        *("chmod", "fchmod", "fchmodat", "fchmodat2", "utimensat"),
        *("chown", "fchown", "fchownat", "lchown"),
        *("link", "linkat", "mkdir", "mkdirat", "mknod", "mknodat", "symlink", "symlinkat"),
    )
    scheduling = ("sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler")
    rules = {
        **dict.fromkeys(always, ASK_SUPERVISOR),
        **dict.fromkeys(scheduling, unless_own),
        "setpriority": Argument(1).is_not(0, ASK_SUPERVISOR),
        "open": _opening(1, abi) + ASK_SUPERVISOR,
        "openat": _opening(2, abi) + Argument(0).is_in([AT_FDCWD], ASK_SUPERVISOR),
        # Its flags are in memory, where no filter can look.
        "openat2": _ABSENT,
        "unlinkat": Argument(0).is_in([AT_FDCWD], ASK_SUPERVISOR),
        "rt_sigaction": Argument(0).is_in([signal.SIGCHLD], ASK_SUPERVISOR),
        "kill": Argument(0).is_in([-1], ASK_SUPERVISOR),
        # The limit on a file's size is the supervisor's to move.
        "setrlimit": Argument(0).is_in([resource.RLIMIT_FSIZE], REFUSE),
        "prlimit64": Argument(1).is_in([resource.RLIMIT_FSIZE], sets_limit) + unless_own,
        # A file's owner can change much through one that is open only for reading.
        "ioctl": Argument(1).is_in(_TERMINAL_ABUSES, REFUSE)
        + Argument(1, mask=0xFF00).is_not(_TERMINAL_REQUESTS, fail(errno.ENOTTY)),
        # Once the supervisor had died, a guest could answer for itself.
        "seccomp": Argument(1).has_any(NEW_LISTENER, REFUSE),
    }
    if abi < SCOPES_SINCE:
        signalling = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "setpgid")
        rules |= {**dict.fromkeys(signalling, ASK_SUPERVISOR), "pidfd_send_signal": _ABSENT}
    if abi < TRUNCATE_SINCE or sees_all_writes:
        rules["truncate"] = ASK_SUPERVISOR
    return compile_rules(rules)


def _unix_only(*kinds: int) -> bytes:
    return (
        Argument(0).is_not(socket.AF_UNIX, fail(errno.ENETUNREACH))
        + Argument(1, mask=_SOCKET_KIND_BITS).is_in(kinds, ALLOW)
        + REFUSE
    )


def _opening(index: int, abi: int) -> bytes:
    """Decides every `open` but a plain one for reading."""
    flags = Argument(index)
    return (
        # Neither reading nor writing, so Landlock asks for no right. It is for `ioctl`.
        Argument(index, mask=os.O_ACCMODE).is_in([os.O_ACCMODE], fail(errno.EACCES))
        + flags.has_any(os.O_PATH, ALLOW)
        + flags.has_any(os.O_WRONLY | os.O_RDWR, ASK_SUPERVISOR)
        + (flags.has_any(os.O_TRUNC, fail(errno.EACCES)) if abi < TRUNCATE_SINCE else b"")
        + flags.has_any(os.O_CREAT, ASK_SUPERVISOR)
        + flags.has_any(os.O_DIRECTORY, ALLOW)
    )
