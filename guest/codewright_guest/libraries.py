"""Makes packages importable, and fits the ones that need it to life in a kernel."""

import importlib
import site
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import display, plots, pools

# What is slow to import, and all but certain to be wanted, once a package is asked for.
_COMPANIONS = {
    "matplotlib": ("matplotlib.pyplot", "matplotlib.backends.backend_agg"),
    "numpy": ("numpy.random",),
    "pandas": ("pandas.io.formats.string", "pandas.io.formats.csvs"),
}


def _fit_pandas(pandas: Any) -> None:
    # By default it would fit a frame to an 80-column terminal by leaving out the middle columns.
    pandas.options.display.width = 160
    pandas.options.display.max_columns = 40
    pandas.options.display.max_colwidth = 80


def _fit_numba(caching: Any) -> None:
    """`cache=True` raises for a function that is in no file. It stays compiled anyway."""

    def new_cache(kind: Any, function: Any) -> Any:
        is_in_file = not function.__code__.co_filename.startswith("<")
        return object.__new__(kind) if is_in_file else caching.NullCache()

    caching.Cache.__new__ = staticmethod(new_cache)


_FITTINGS: dict[str, list[Callable[[Any], None]]] = {
    "pandas": [_fit_pandas],
    "matplotlib.pyplot": [plots.capture],
    "matplotlib.font_manager": [plots.add_fallback_fonts],
    "IPython.core.display_functions": [display.fit_ipython],
    "PIL.Image": [display.fit_pillow],
    "plotly.io._renderers": [display.fit_plotly],
    "numba.core.caching": [_fit_numba],
}


class _FitOnImport:
    """A finder that finds nothing itself, and adjusts a module just after it is first run."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _FITTINGS:
            return None
        others = (finder for finder in sys.meta_path if finder is not cls)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_fit(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:
                    for fit in _FITTINGS[name]:
                        # A user's own module may have the name, and none of the rest.
                        with suppress(AttributeError):
                            fit(module)

            vars(spec.loader)["exec_module"] = run_and_fit
        return spec


sys.meta_path.insert(0, _FitOnImport)


def when_imported(name: str, fit: Callable[[Any], None]) -> None:
    """Adjusts a module now if it is loaded, and otherwise once it is."""
    if name in sys.modules:
        fit(sys.modules[name])
    else:
        _FITTINGS.setdefault(name, []).append(fit)


def add_paths(paths: list[str]) -> None:
    for path in paths:
        site.addsitedir(path)


@contextmanager
def hiding(folder: str) -> Iterator[None]:
    """For the runner's late imports, which a `random.py` in the working folder would break."""
    paths = sys.path
    sys.path = [path for path in paths if path != folder]
    try:
        yield
    finally:
        sys.path = paths


def preload(name: str) -> bool:
    """A module that fails here fails again in a cell, which is where its error is of use."""
    try:
        importlib.import_module(name)
    except Exception:
        # Parts that did load would make that second import fail in some other way.
        for loaded in [each for each in sys.modules if each.startswith(f"{name}.")]:
            del sys.modules[loaded]
        return False

    for companion in _COMPANIONS.get(name, ()):
        with suppress(Exception):
            importlib.import_module(companion)
    return True


def fit_multiprocessing() -> None:
    when_imported("multiprocessing.context", pools.prefer_fork)
    when_imported("multiprocessing.spawn", pools.skip_missing_main)
    when_imported("multiprocessing.pool", pools.fail_with_workers)


def reseed(seed: int | None) -> None:
    """Every kernel starts from one image or process, and so from one random state."""
    for name in ("random", "numpy.random"):
        when_imported(name, lambda module: module.seed(seed))
