"""Fits `multiprocessing` to cells, whose `__main__` is in no file."""

import os
from typing import Any

_WORKER_DIED = (
    "a worker of the pool died; its output may say why. With 'spawn' or 'forkserver', workers "
    "lack the functions that cells define, so use the default context, or import them from a file"
)


def prefer_fork(context: Any) -> None:
    """Other ways to start a process import `__main__` again."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def skip_missing_main(spawn: Any) -> None:
    """A cell may have a `__file__` that was never written."""
    prepare = spawn.get_preparation_data

    def get_preparation_data(name: str) -> Any:
        data = prepare(name)
        if not os.path.isfile(data.get("init_main_from_path", "")):
            data.pop("init_main_from_path", None)
        return data

    spawn.get_preparation_data = get_preparation_data


def fail_with_workers(module: Any) -> None:
    """A pool would replace a worker that died, and wait for ever for the task that it had."""
    handle_workers = module.Pool._handle_workers.__func__

    def watch_workers(pool_class: Any, jobs: dict[int, Any], *rest: Any) -> None:
        def maintain(context: Any, make: Any, count: int, workers: list[Any], *more: Any) -> None:
            before = list(workers)
            pool_class._maintain_pool(context, make, count, workers, *more)
            if any(worker.exitcode for worker in before if worker not in workers):
                for job in list(jobs.values()):
                    # A map waits for all its parts, even after one has failed.
                    job._number_left = 1
                    job._set(getattr(job, "_index", 0), (False, RuntimeError(_WORKER_DIED)))

        watching = type("Pool", (pool_class,), {"_maintain_pool": staticmethod(maintain)})
        handle_workers(watching, jobs, *rest)

    module.Pool._handle_workers = classmethod(watch_workers)
