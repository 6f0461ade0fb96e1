"""Seccomp's notifications: a guest's system call, held until the supervisor has answered it."""

import errno
import os
import struct
from contextlib import suppress
from fcntl import ioctl

from .. import linux
from ..linux import AT_FDCWD
from .filters import NEW_LISTENER

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR, _SET_FLAGS = (
    *(0xC0502100, 0xC0182101),
    *(0x40082102, 0x40182103, 0x40082104),
)
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_ADDITION = struct.Struct("Q4I")

_ONLY_KILL_INTERRUPTS = 1 << 5
_CONTINUE = _WAKE_ON_THIS_CORE = _AT_NUMBER = 1
_AS_ANSWER = 2
_MAX_PATH_BYTES = 4096


def listen(program: bytes) -> int:
    """Filters this process's calls, and gives the descriptor that hears of them."""
    try:
        return linux.filter_system_calls(program, NEW_LISTENER | _ONLY_KILL_INTERRUPTS)
    except OSError:  # Before Linux 5.19.
        return linux.filter_system_calls(program, NEW_LISTENER)


def hand_over_quickly(listener: int) -> None:
    with suppress(OSError):  # Before Linux 6.6.
        ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CORE)


def as_int(argument: int) -> int:
    """An argument as Linux reads an `int`."""
    return (argument + 0x80000000 & 0xFFFFFFFF) - 0x80000000


class Call:
    """The guest can change its memory and descriptors while it waits, but not the arguments.

    So a call may `proceed` only on the strength of those, or where Landlock will check it anyway.
    Any other is made by the supervisor, on a file that it has opened and looked at.
    """

    def __init__(self, listener: int) -> None:
        self._listener = listener
        notification = bytearray(_NOTIFICATION.size)
        ioctl(listener, _RECEIVE, notification)
        fields: tuple[int, ...] = _NOTIFICATION.unpack(notification)
        self._id, self.thread, _, self.number = fields[:4]
        self.arguments = fields[6:]

    def proceed(self) -> None:
        self._send(0, _CONTINUE)

    def succeed(self) -> None:
        self._send(0, 0)

    def fail(self, number: int) -> None:
        self._send(-number, 0)

    def give(self, descriptor: int, flags: int) -> None:
        """Answers with a copy of a descriptor, and closes it."""
        try:
            self._add(descriptor, _AS_ANSWER, 0, flags)
        finally:
            os.close(descriptor)

    def replace(self, number: int, descriptor: int, flags: int) -> None:
        self._add(descriptor, _AT_NUMBER, number, flags)

    def check_waiting(self) -> None:
        """What was read of a call that has been given up may be anything."""
        ioctl(self._listener, _IS_VALID, struct.pack("Q", self._id))

    def read(self, address: int, size: int) -> bytes:
        """Less than `size` where its memory ends."""
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise OSError(errno.EFAULT, "") from None
        finally:
            os.close(memory)

    def write(self, address: int, data: bytes) -> None:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_WRONLY)
        try:
            self.check_waiting()
            os.pwrite(memory, data, address)
        finally:
            os.close(memory)

    def text(self, address: int) -> str:
        text, end, _ = self.read(address, _MAX_PATH_BYTES).partition(b"\0")
        if not end:
            raise OSError(errno.ENAMETOOLONG, "")
        return os.fsdecode(text)

    def locate(self, folder: int, path: str) -> str:
        """The supervisor's way to what the guest means by a path, from a folder's descriptor."""
        own, folder = f"/proc/{self.thread}", as_int(folder)
        for alias in ("/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"):
            if path.startswith(alias):
                return f"{own}/fd/{path.removeprefix(alias)}"
        start = f"{own}/cwd" if folder == AT_FDCWD else f"{own}/fd/{folder}"
        return os.path.join(start, path) if path else start

    def process(self) -> int:
        """The one whose thread this is."""
        status = os.open(f"/proc/{self.thread}/status", os.O_RDONLY)
        try:
            return int(os.read(status, 512).partition(b"\nTgid:")[2].split()[0])
        finally:
            os.close(status)

    def flags_of(self, number: int) -> int:
        with open(f"/proc/{self.thread}/fdinfo/{number}") as file:
            return next(int(line.split()[1], 8) for line in file if line.startswith("flags:"))

    def _add(self, descriptor: int, how: int, number: int, flags: int) -> None:
        addition = _ADDITION.pack(self._id, how, descriptor, number, flags & os.O_CLOEXEC)
        ioctl(self._listener, _ADD_DESCRIPTOR, addition)

    def _send(self, error: int, flags: int) -> None:
        # The caller may have been killed meanwhile.
        with suppress(OSError):
            ioctl(self._listener, _SEND, _RESPONSE.pack(self._id, 0, error, flags))
