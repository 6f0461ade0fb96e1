"""Times the rivals that live in Python. Each line in names a job; each line out has its time."""

import ctypes
import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

FIB = "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(22)"
ALL_NAMESPACES = 0x78020000

libc = ctypes.CDLL(None)
# The request that is being served.
given: dict[str, Any] = {}


def start_python() -> None:
    os.waitpid(os.posix_spawn(sys.executable, [sys.executable, "-I", "-S", "-c", "pass"], {}), 0)


def fork_and_unshare() -> None:
    if (pid := os.fork()) == 0:
        os._exit(libc.unshare(ALL_NAMESPACES))
    if os.waitpid(pid, 0)[1]:
        raise OSError("this machine refuses namespaces")


@cache
def ipykernel_client() -> Any:
    manager = importlib.import_module("jupyter_client.manager")
    return manager.start_new_kernel(independent=False)


def ipykernel_cell() -> None:
    ipykernel_client()[1].execute_interactive("1 + 1", output_hook=lambda _message: None)


def nbclient_notebook() -> None:
    notebook = importlib.import_module("nbformat").reads(given["notebook"], as_version=4)
    importlib.import_module("nbclient").NotebookClient(notebook).execute()
    if notebook.cells[-1].outputs[0].text != given["expected"]:
        raise ValueError("the notebook printed something else")


def smolagents_executor() -> Any:
    executor = importlib.import_module("smolagents").LocalPythonExecutor([])
    executor.send_tools({})
    return executor


@cache
def monty_pool() -> Any:
    return importlib.import_module("pydantic_monty").Monty().__enter__()


def monty_open() -> None:
    with monty_pool().checkout() as session:
        session.feed_run("1 + 1")


@cache
def kept_monty_checkout() -> Any:
    checkout = monty_pool().checkout()
    return checkout, checkout.__enter__()


kept_executor = cache(smolagents_executor)

JOBS: dict[str, Callable[[], object]] = {
    "cpython start": start_python,
    "fork and unshare": fork_and_unshare,
    "cpython long fib": lambda: exec(FIB.replace("fib(22)", "fib(33)"), {}),
    "ipykernel cell": ipykernel_cell,
    "nbclient notebook": nbclient_notebook,
    "smolagents open": lambda: smolagents_executor()("1 + 1"),
    "smolagents cell": lambda: kept_executor()("1 + 1"),
    "smolagents fib": lambda: smolagents_executor()(FIB),
    "monty open": monty_open,
    "monty cell": lambda: kept_monty_checkout()[1].feed_run("1 + 1"),
    "monty fib": lambda: kept_monty_checkout()[1].feed_run(FIB),
}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        given.update(request)
        if request["job"] == "echo":
            print(json.dumps(request), flush=True)
            continue
        try:
            started = time.perf_counter()
            JOBS[request["job"]]()
            print(json.dumps({"ms": (time.perf_counter() - started) * 1000}), flush=True)
        except Exception as error:
            print(json.dumps({"error": repr(error)}), flush=True)

    if ipykernel_client.cache_info().currsize:
        ipykernel_client()[0].shutdown_kernel(now=True)


if __name__ == "__main__":
    main()
