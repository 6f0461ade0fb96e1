"""Runs a cell with bash, or with sh in an image that has no other."""

import os
import shutil
import subprocess
import tempfile

from .channel import Message


def run_shell(code: str, folder: str, file_name: str | None) -> Message:
    """Output goes straight to the kernel's streams, so a background job does not hold the cell."""
    shell = "bash" if shutil.which("bash") else "sh"
    # A file, since one argument can hold only 128 KB. With no name, a stop cannot leave it behind.
    with tempfile.TemporaryFile(buffering=0) as script:
        script.write(os.fsencode(code))
        script.seek(0)
        path = f"./{file_name}" if file_name else f"/dev/fd/{script.fileno()}"
        status = subprocess.call(
            [shell, path], cwd=folder, stdin=subprocess.DEVNULL, pass_fds=[script.fileno()]
        )
    if status == 0:
        return {}

    exit_code = status if status > 0 else 128 - status
    message = f"the shell exited with code {exit_code}"
    error = {"name": "ShellError", "message": message, "traceback": f"ShellError: {message}\n"}
    return {"error": error, "exitCode": exit_code}
