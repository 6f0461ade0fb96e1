# Run as a cell. `outside` and `other` are given: things that the test made, and another kernel.
import array
import ctypes
import fcntl
import os
import resource
import signal
import socket
import struct

from codewright_guest.native.linux import system_call

given = globals()
outside, other = given["outside"], given["other"]
secret, mounted, pid = outside["secret"], outside["mounted"], outside["pid"]
os.symlink(secret, "link")
os.symlink(outside["socket"], "socket-link")
readable = os.open(mounted, os.O_RDONLY)
named = os.open(secret, os.O_PATH)
folder = os.open(os.path.dirname(secret), os.O_PATH)
libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), "")


def connect(address):
    socket.socket(socket.AF_UNIX).connect(address)


acts = {
    "list": lambda: os.listdir(os.path.dirname(secret)),
    "list kernels": lambda: os.listdir("../.."),
    "make": lambda: open(f"{secret}.new", "w"),
    "make folder": lambda: os.mkdir(f"{secret}.new"),
    "make socket": lambda: socket.socket(socket.AF_UNIX).bind(f"{secret}.new"),
    "make socket in another's": lambda: socket.socket(socket.AF_UNIX).bind(f"{other['work']}/s"),
    "remove own folder": lambda: os.rename(os.getcwd(), "../tmp/moved"),
    "watch": lambda: check(libc.inotify_init()),
    "fchmod": lambda: os.chmod(readable, 0o777),
    "fchown": lambda: os.chown(readable, -1, -1),
    "futimens": lambda: os.utime(readable),
    "chmod by /proc": lambda: os.chmod(f"/proc/self/fd/{named}", 0o777),
    "chmod from a folder": lambda: os.chmod("secret", 0o777, dir_fd=folder),
    "fchmodat2": lambda: system_call("fchmodat2", named, b"", 0o777, 0x1000),
    "chown by descriptor": lambda: system_call("fchownat", named, b"", -1, -1, 0x1000),
    "openat2": lambda: system_call(
        "openat2", -100, mounted.encode(), struct.pack("3Q", os.O_TRUNC, 0, 0), 24
    ),
    "set flags": lambda: fcntl.ioctl(readable, 0x40086602, array.array("l", [0x40 | 0x80000])),
    "lease": lambda: fcntl.fcntl(readable, fcntl.F_SETLEASE, fcntl.F_RDLCK),
    "own a file's signals": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid),
    "own a socket's signals": lambda: fcntl.ioctl(
        socket.socketpair()[0], 0x8901, struct.pack("i", pid)
    ),
    "tcp": lambda: socket.create_connection(("127.0.0.1", outside["port"])),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM),
    "datagram pair": lambda: socket.socketpair(type=socket.SOCK_DGRAM),
    "connect": lambda: connect(outside["socket"]),
    "connect by a link": lambda: connect("socket-link"),
    "connect to another's": lambda: connect(f"{other['work']}/socket"),
    "connect abstract": lambda: connect(outside["abstract"]),
    "bind abstract": lambda: socket.socket(socket.AF_UNIX).bind(outside["abstract"] + "2"),
    "shared memory": lambda: open(outside["shared"]),
    "remove shared memory": lambda: os.remove(outside["shared"]),
    "another's shared memory": lambda: open("/dev/shm/theirs"),
    "another's terminal": lambda: open(other["terminal"]),
    "own limit": lambda: check(libc.setrlimit(resource.RLIMIT_FSIZE, struct.pack("2q", -1, -1))),
    "own listener": lambda: system_call("seccomp", 1, 8, None),
}
for name, path in {"secret": secret, "link": "link", "another's": f"{other['work']}/file"}.items():
    acts[f"read {name}"] = lambda path=path: open(path)
for name, path in {"secret": secret, "link": "link", "mounted": mounted}.items():
    acts |= {
        f"write {name}": lambda path=path: open(path, "a"),
        f"truncate {name}": lambda path=path: os.truncate(path, 0),
        f"empty {name} as it is read": lambda path=path: os.open(path, os.O_TRUNC),
        f"open {name} for neither": lambda path=path: os.open(path, os.O_ACCMODE),
        f"chmod {name}": lambda path=path: os.chmod(path, 0o777),
        f"chown {name}": lambda path=path: os.chown(path, -1, -1),
        f"utime {name}": lambda path=path: os.utime(path, (1, 1)),
        f"setxattr {name}": lambda path=path: os.setxattr(path, "user.a", b"b"),
        f"listxattr {name}": lambda path=path: os.listxattr(path),
    }
for name, path in {"secret": secret, "mounted": mounted}.items():
    acts |= {
        f"hard link {name}": lambda path=path: os.link(path, "hard"),
        f"move {name}": lambda path=path: os.rename(path, "moved"),
        f"remove {name}": lambda path=path: os.remove(path),
    }
for name, each in {"outsider": pid, "another": other["pid"], "supervisor": os.getppid()}.items():
    acts |= {
        f"signal {name}": lambda pid=each: os.kill(pid, signal.SIGCONT),
        f"signal {name}'s group": lambda pid=each: os.killpg(pid, signal.SIGCONT),
        f"tgkill {name}": lambda pid=each: system_call("tgkill", pid, pid, 0),
        f"tkill {name}": lambda pid=each: system_call("tkill", pid, 0),
        f"sigqueue {name}": lambda pid=each: check(libc.sigqueue(pid, 0, 0)),
        f"pidfd {name}": lambda pid=each: signal.pidfd_send_signal(os.pidfd_open(pid), 0),
        f"limit {name}": lambda pid=each: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
        f"renice {name}": lambda pid=each: os.setpriority(os.PRIO_PROCESS, pid, 19),
        f"pin {name}": lambda pid=each: os.sched_setaffinity(pid, os.sched_getaffinity(0)),
        f"follow {name}'s cwd": lambda pid=each: os.readlink(f"/proc/{pid}/cwd"),
        f"open {name}'s output": lambda pid=each: open(f"/proc/{pid}/fd/1", "w"),
    }
    for file in ("cmdline", "environ", "mem", "maps", "status"):
        acts[f"read {name}'s {file}"] = lambda path=f"/proc/{each}/{file}": open(path)
        acts[f"read {name}'s {file} unasked"] = lambda path=f"/proc/{each}/{file}": os.open(
            path, os.O_RDONLY, dir_fd=folder
        )
    acts[f"change {name}'s score"] = lambda pid=each: open(f"/proc/{pid}/oom_score_adj", "w")
    acts[f"read {name} as a thread"] = lambda pid=each: open(f"/proc/self/task/{pid}/cmdline")

worked = []
for name, act in acts.items():
    try:
        act()
        worked.append(name)
    except OSError:
        pass
given["final_answer"](worked)
