"""Runs the tests of the working folder, inside the kernel, on the files as they are now."""

import importlib
import io
import sys
import unittest
from pathlib import Path


def run_tests() -> dict[str, object]:
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    for path in Path().glob("*.py"):
        sys.modules.pop(path.stem, None)

    log = io.StringIO()
    result = unittest.TextTestRunner(stream=log).run(unittest.TestLoader().discover("."))
    return {
        "ran": result.testsRun - len(result.skipped),
        "failed": len(result.failures),
        "broken": len(result.errors),
        "log": log.getvalue(),
    }
