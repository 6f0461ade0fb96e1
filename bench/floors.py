"""The least that a design like ours could cost, with nothing of ours in it."""

import ctypes
import os
import select
import signal
import sys

ALL_NAMESPACES = 0x78020000
MS_BIND = 4096

libc = ctypes.CDLL(None)


def open_namespaces() -> None:
    if (pid := os.fork()) == 0:
        os._exit(libc.unshare(ALL_NAMESPACES))
    _expect_success(pid)


def open_jail() -> None:
    """Only the forks and mounts of a kernel: a supervisor in namespaces, and a runner under it."""
    owner = {"setgroups": "deny", "uid_map": f"0 {os.getuid()} 1", "gid_map": f"0 {os.getgid()} 1"}
    if (pid := os.fork()) == 0:
        failed = libc.unshare(ALL_NAMESPACES)
        for name, text in owner.items():
            os.write(os.open(f"/proc/self/{name}", os.O_WRONLY), text.encode())
        failed |= libc.mount(b"tmpfs", b"/run", b"tmpfs", 0, None)
        for target in (b"/tmp", b"/dev/shm", b"/mnt"):
            failed |= libc.mount(b"/run", target, None, MS_BIND, None)
        if (runner := os.fork()) == 0:
            os._exit(eval("1 + 1") - 2)
        os._exit(failed or os.waitpid(runner, 0)[1])
    _expect_success(pid)


def hold_kernels(count: int) -> None:
    """Pairs of forks that live as long as this process. Each compiles and runs one line."""
    for _ in range(2 * count):
        if os.fork() == 0:
            libc.prctl(1, signal.SIGKILL)
            eval("1 + 1")
            signal.pause()


def become_relay() -> None:
    """Returns in a child, whose stdin and stdout then pass through this process."""
    (child_in, to_child), (from_child, child_out) = os.pipe(), os.pipe()
    if os.fork() == 0:
        os.dup2(child_in, 0)
        os.dup2(child_out, 1)
        os.close(to_child)
        return

    poller, targets = select.poll(), {0: to_child, from_child: 1}
    for source in targets:
        poller.register(source, select.POLLIN)
    while True:
        for source, _ in poller.poll():
            if not os.write(targets[source], os.read(source, 65536)):
                sys.exit()


def _expect_success(pid: int) -> None:
    if os.waitpid(pid, 0)[1]:
        raise OSError("this machine refuses namespaces")
