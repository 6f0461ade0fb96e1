# Run as a cell: what the jail has to answer for, and that ordinary programs count on.
import ctypes
import mimetypes
import multiprocessing
import os
import pathlib
import pty
import pwd
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import threading
from multiprocessing.shared_memory import SharedMemory


def shell(command):
    return subprocess.check_output(command, shell=True, text=True, stderr=subprocess.STDOUT)


file = pathlib.Path("a.txt")
file.touch()
file.write_text("abc")
os.truncate(file, 2)
os.chmod(file, 0o640)
os.utime(file, (5, 7))
os.mkdir("in")
shutil.copy2(file, "in/b.txt")
os.symlink("/nowhere", "in/link")
os.utime("in/link", (1, 3), follow_symlinks=False)
with tarfile.open("all.tar", "w") as archive:
    archive.add("in")
assert shell("mkdir out && tar xf all.tar -C out && cp -a out/in again && mv again out") == ""
copy = os.stat("out/again/b.txt")
assert (copy.st_mode & 0o777, copy.st_mtime, copy.st_size) == (0o640, 7, 2)
assert os.lstat("out/again/link").st_mtime == 3
with sqlite3.connect("a.db") as database:
    database.executescript("pragma journal_mode=wal; create table a(b); insert into a values (1)")
database.close()

child = subprocess.Popen(["sleep", "600"], start_new_session=True)
# Linux lets the parent go on a moment before it has set this.
while not (command := pathlib.Path(f"/proc/{child.pid}/cmdline").read_bytes()):
    pass
assert b"sleep" in command
os.setpriority(os.PRIO_PROCESS, child.pid, 19)
os.killpg(child.pid, signal.SIGTERM)
assert child.wait() == -signal.SIGTERM
child = subprocess.Popen(["sleep", "600"])
child.kill()
assert child.wait() == -signal.SIGKILL
assert shell("timeout 0.05 sleep 9; echo $?") == "124\n"
assert shell("for i in $(seq 100); do echo | true | true; done") == ""
assert shell("grep -c VmRSS /proc/self/status; grep -c MemTotal /proc/meminfo") == "1\n1\n"

with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
    seen = manager.list()
    pool.map(seen.append, [1, 2])
    assert sorted(seen) == [1, 2]
memory = SharedMemory(create=True, size=8)
script = (
    "import multiprocessing as m, mmap; m.Lock();"
    f"file = open('/dev/shm/{memory.name}', 'r+b'); mmap.mmap(file.fileno(), 1)[0] = 7"
)
subprocess.run([sys.executable, "-c", script], check=True)
assert memory.buf[0] == 7
memory.close()
memory.unlink()

# More callers than the server has room for must wait, and not fail.
with socket.socket(socket.AF_UNIX) as server:
    server.bind(path := os.path.join(tempfile.gettempdir(), "socket"))
    server.listen(0)
    assert server.getsockname() == path
    callers = [socket.socket(socket.AF_UNIX) for _ in range(4)]
    threads = [threading.Thread(target=each.connect, args=[path]) for each in callers]
    for thread in threads:
        thread.start()
    accepted = [server.accept() for _ in callers]
    for thread in threads:
        thread.join()
    assert [each.getpeername() for each in callers] == [path] * 4

# The packages that the machine's Python has are not there, as against there but unreadable.
assert "ModuleNotFoundError" in shell(f"{sys.executable} -c 'import pip' || true")
assert ctypes.CDLL(None).tmpfile()
# Git would not look for a stand-in on a machine that has no such file.
assert "file:/etc/" not in shell("git config --show-origin user.name")
assert pty.spawn(["test", "-t", "0"]) == 0
assert mimetypes.guess_type("a.html")[0] == "text/html"
assert pwd.getpwuid(os.getuid()).pw_name == "user"
