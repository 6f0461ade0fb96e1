"""The calls on files that Landlock would let through wrongly, or refuse wrongly."""

import errno
import os
import re
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ...supervisor.processes import TreeProcesses
from ..linux import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, system_call
from .folders import KernelFolder
from .listener import Call, as_int
from .quota import Quota
from .terminals import open_terminal

# Landlock can grant only files that exist, and so not those of a process that is yet to be forked.
# It lets everything list /proc, and the supervisor opens these for the kernel's own processes.
_ABOUT_PROCESS = re.compile(
    r"/proc/(?:(self|thread-self|[0-9]+)/|(?=mounts))((?:task/[0-9]+/)?"
    r"(?:auxv|cgroup|children|cmdline|comm|environ|fdinfo/[0-9]+|io|limits|maps|mountinfo|mounts"
    r"|smaps|smaps_rollup|stat|statm|status))"
)
_ABOUT_MACHINE = re.compile(
    r"/proc/(cpuinfo|filesystems|loadavg|meminfo|stat|uptime|version|vmstat"
    r"|sys/(vm/\w+|kernel/(osrelease|pid_max)))"
)
# The C library keeps semaphores and shared memory here, where every user of the machine does.
_SHARED = re.compile(r"/dev/shm/([^/]+)")

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_SHARED_FLAGS = _WRITING | os.O_EXCL | os.O_TRUNC | os.O_APPEND
_TIMES = struct.Struct("4q")
_FAMILY = struct.Struct("H")
_MAX_ADDRESS_BYTES = 110


class FileCalls:
    def __init__(
        self,
        folder: KernelFolder,
        processes: TreeProcesses,
        quota: Quota,
        stand_ins: dict[str, str],
    ) -> None:
        self._folder = folder
        self._processes = processes
        self._quota = quota
        self._stand_ins = stand_ins

    def handlers(self) -> dict[str, Callable[..., None]]:
        """Each older call is a newer one with some of its arguments given."""
        here, creating = AT_FDCWD, os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        chmod, chown = self._change_mode, self._change_owner
        entries = ("mkdir", "mkdirat", "mknod", "mknodat", "symlink", "symlinkat")
        return {
            "openat": self._open,
            "open": lambda call, *given: self._open(call, here, *given),
            "creat": lambda call, path, mode, *_: self._open(call, here, path, creating, mode),
            **dict.fromkeys(entries, self._add_entry),
            "linkat": self._link,
            "link": lambda call, old, new, *_: self._link(call, here, old, here, new),
            "unlinkat": lambda call, _folder, path, *_: self._unlink(call, path),
            "unlink": self._unlink,
            "fchmodat2": chmod,
            "fchmodat": lambda call, folder, path, mode, *_: chmod(call, folder, path, mode, 0),
            "chmod": lambda call, path, mode, *_: chmod(call, here, path, mode, 0),
            "fchmod": lambda call, file, mode, *_: chmod(call, file, 0, mode, 0),
            "fchownat": chown,
            "chown": lambda call, path, *ids: chown(call, here, path, *ids[:2], 0),
            "lchown": lambda call, path, *ids: chown(
                call, here, path, *ids[:2], AT_SYMLINK_NOFOLLOW
            ),
            "fchown": lambda call, file, *ids: chown(call, file, 0, *ids[:2], 0),
            "utimensat": self._change_times,
            "truncate": self._truncate,
            "bind": self._bind,
            "connect": self._connect,
        }

    def _open(self, call: Call, folder: int, address: int, flags: int, mode: int, *_: int) -> None:
        try:
            path = call.text(address)
        except OSError:
            # Its memory may be closed to the supervisor. Landlock decides alone.
            path = ""
        if shared := self._shared(path):
            self._quota.admit(shared, creates=bool(flags & os.O_CREAT))
            call.check_waiting()
            call.give(os.open(shared, flags & _SHARED_FLAGS, mode & 0o777), flags)
        elif path == "/tmp" and flags & os.O_TMPFILE == os.O_TMPFILE:
            # C's `tmpfile`, which does not look at TMPDIR.
            self._quota.admit(None, creates=True)
            call.give(os.open(self._folder.temporary, os.O_TMPFILE | os.O_RDWR, 0o600), flags)
        elif (terminal := open_terminal(path, self._processes)) is not None:
            call.give(terminal, flags)
        elif flags & _WRITING:
            self._quota.admit(call.locate(folder, path), creates=bool(flags & os.O_CREAT))
            self._folder.mark(call.locate(folder, path))
            call.proceed()
        elif path in self._stand_ins or _ABOUT_MACHINE.fullmatch(path):
            call.give(os.open(self._stand_ins.get(path, path), os.O_RDONLY), flags)
        elif about := _ABOUT_PROCESS.fullmatch(path):
            call.give(self._open_about_process(call, about[1] or "self", about[2]), flags)
        else:
            call.proceed()

    def _open_about_process(self, call: Call, whose: str, name: str) -> int:
        pid = call.process() if whose == "self" else int(whose) if whose.isdigit() else call.thread
        # Opened first, as the number might pass to another process.
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        lists_orphans = pid == os.getpid() and name.endswith("children")
        if whose.isdigit() and not lists_orphans and not self._processes.includes(pid):
            os.close(descriptor)
            # As for one that has just ended, which psutil and ps pass over.
            raise OSError(errno.ESRCH, "")
        return descriptor

    def _shared(self, path: str) -> str | None:
        """Guests have no right in that folder, so it holds only plain files, made here."""
        found = _SHARED.fullmatch(path)
        return f"{self._folder.shared}/{found[1]}" if found and found[1].strip(".") else None

    def _add_entry(self, call: Call, *_: int) -> None:
        self._quota.admit(None, creates=True)
        call.proceed()

    def _link(self, call: Call, folder: int, old: int, _to: int, new: int, *_: int) -> None:
        self._quota.admit(None, creates=True)
        source, target = self._shared(call.text(old)), self._shared(call.text(new))
        if not (source and target):
            self._folder.mark(call.locate(folder, call.text(old)))
            return call.proceed()
        os.link(source, target)
        return call.succeed()

    def _unlink(self, call: Call, address: int, *_: int) -> None:
        shared = None
        with suppress(OSError):
            path = call.text(address)
            shared = self._shared(path)
            self._quota.expect_removal(shared or call.locate(AT_FDCWD, path))
        if not shared:
            return call.proceed()
        os.unlink(shared)
        return call.succeed()

    def _change_mode(
        self, call: Call, folder: int, address: int, mode: int, flags: int, *_: int
    ) -> None:
        with self._own_file(call, folder, address, flags) as file:
            os.chmod(file, mode & 0o7777)

    def _change_owner(
        self, call: Call, folder: int, address: int, user: int, group: int, flags: int, *_: int
    ) -> None:
        # Programs such as tar take it that root can, and fail if it cannot.
        excused = (PermissionError,) if os.getuid() == 0 else ()
        with self._own_file(call, folder, address, flags) as file, suppress(*excused):
            os.chown(file, as_int(user), as_int(group))

    def _change_times(
        self, call: Call, folder: int, address: int, times_at: int, flags: int, *_: int
    ) -> None:
        times = _TIMES.pack(*_TIMES.unpack(call.read(times_at, _TIMES.size))) if times_at else None
        with self._own_file(call, folder, address, flags) as file:
            system_call("utimensat", AT_FDCWD, file.encode(), times, 0)

    def _truncate(self, call: Call, address: int, size: int, *_: int) -> None:
        with self._own_file(call, AT_FDCWD, address, 0) as file:
            if size > max(self._quota.max_file_bytes, os.stat(file).st_size):
                raise OSError(errno.EFBIG, "")
            os.truncate(file, size)

    @contextmanager
    def _own_file(self, call: Call, folder: int, address: int, flags: int) -> Iterator[str]:
        """The call succeeds if the body does. With no address, `folder` is the file itself."""
        path = call.text(address) if address else ""
        if not path and (as_int(folder) == AT_FDCWD if not address else not flags & AT_EMPTY_PATH):
            raise OSError(errno.ENOENT, "")
        follows = not (path and flags & AT_SYMLINK_NOFOLLOW)
        with self._folder.pin(call.locate(folder, path), follows=follows) as file:
            call.check_waiting()
            self._folder.mark(file)
            yield file
        call.succeed()

    def _bind(self, call: Call, number: int, address: int, size: int, *_: int) -> None:
        """By the guest's own path, which it may ask for again. Landlock checks the folder."""
        path = _socket_path(call, address, size)
        self._quota.admit(None, creates=True)
        os.chdir(call.locate(AT_FDCWD, ""))
        try:
            with _socket_for(call, as_int(number)) as (made, _blocks):
                made.bind(path)
        finally:
            os.chdir("/")

    def _connect(self, call: Call, number: int, address: int, size: int, *_: int) -> None:
        path = call.locate(AT_FDCWD, _socket_path(call, address, size))
        with self._folder.pin(path) as file, _socket_for(call, as_int(number)) as (made, blocks):
            try:
                made.connect(file)
            except BlockingIOError:
                if blocks:
                    raise InterruptedError from None
                raise


def _socket_path(call: Call, address: int, size: int) -> str:
    """A name that is in no folder would be one of the whole machine's."""
    data = call.read(address, min(size & 0xFFFFFFFF, _MAX_ADDRESS_BYTES))
    path = data[_FAMILY.size :].partition(b"\0")[0]
    if not path or _FAMILY.unpack_from(data) != (socket.AF_UNIX,):
        raise OSError(errno.EACCES, "")
    return os.fsdecode(path)


@contextmanager
def _socket_for(call: Call, number: int) -> Iterator[tuple[socket.socket, bool]]:
    """A new socket, which then takes the place of the guest's: Docker lets none be borrowed."""
    flags = call.flags_of(number)
    blocks = not flags & os.O_NONBLOCK
    call.check_waiting()
    with socket.socket(socket.AF_UNIX) as made:
        made.setblocking(False)
        yield made, blocks
        made.setblocking(blocks)
        call.replace(number, made.fileno(), flags)
    call.succeed()
