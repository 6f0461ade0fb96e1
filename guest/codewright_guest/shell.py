"""Runs a cell with bash, or with sh in an image that has no other."""

import os
import shutil
import subprocess
import tempfile

from .channel import Message


def run_shell(code: str, folder: str) -> Message:
    """Output goes straight to the kernel's streams, so a background job does not hold the cell."""
    # A file, since one argument can hold only 128 KB.
    with tempfile.NamedTemporaryFile("wb", prefix="cell-", suffix=".sh") as script:
        script.write(os.fsencode(code))
        script.flush()
        shell = "bash" if shutil.which("bash") else "sh"
        status = subprocess.call([shell, script.name], cwd=folder, stdin=subprocess.DEVNULL)
    if status == 0:
        return {}

    exit_code = status if status > 0 else 128 - status
    message = f"the shell exited with code {exit_code}"
    error = {"name": "ShellError", "message": message, "traceback": f"ShellError: {message}\n"}
    return {"error": error, "exitCode": exit_code}
