"""The reports of `%time` and `%timeit`, in the words that IPython's readers know."""

import os
from collections.abc import Callable
from time import perf_counter
from typing import Any


def timed(work: Callable[[], object]) -> object:
    before, started = os.times(), perf_counter()
    value = work()
    wall, after = perf_counter() - started, os.times()
    user, system = after.user - before.user, after.system - before.system
    print(f"CPU times: user {_span(user)}, sys: {_span(system)}, total: {_span(user + system)}")
    print(f"Wall time: {_span(wall)}")
    return value


def time_repeatedly(code: str, setup: str, names: dict[str, Any], loops: int, runs: int) -> None:
    """With no `loops`, each run has enough of them to last 0.2 s."""
    from statistics import fmean, pstdev
    from timeit import Timer

    timer = Timer(code, setup, globals=names)
    loops = loops or timer.autorange()[0]
    times = [total / loops for total in timer.repeat(runs, loops)]
    counts = f"{runs} run{'s' * (runs != 1)}, {loops:,} loop{'s' * (loops != 1)} each"
    print(f"{_span(fmean(times))} ± {_span(pstdev(times))} per loop (mean ± std. dev. of {counts})")


def _span(seconds: float) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("μs", 1e-6))
    unit, size = next((each for each in units if seconds >= each[1]), ("ns", 1e-9))
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"
