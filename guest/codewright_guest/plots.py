"""Turns Matplotlib's figures into PNG files, as there is no screen to show them on."""

import os
import sys
from itertools import count
from typing import Any
from weakref import WeakSet

# The runner sets this to its working folder.
folder = "."

_saved_by_cell: WeakSet[Any] = WeakSet()


def capture(pyplot: Any) -> None:
    save = pyplot.Figure.savefig

    def savefig(figure: Any, fname: object, *positional: object, **keywords: object) -> None:
        save(figure, fname, *positional, **keywords)
        if isinstance(fname, (str, os.PathLike)):
            path = os.path.abspath(os.fsdecode(fname))
            if path.startswith(folder + os.sep) and not path.endswith((".pdf", ".svg", ".eps")):
                _saved_by_cell.add(figure)

    def show(*_positional: object, **_keywords: object) -> None:
        """Saves the open figures as PNG files, and closes them."""
        save_open_figures()

    savefig.__doc__ = save.__doc__
    pyplot.Figure.savefig = savefig
    pyplot.Figure.show = lambda _figure, warn=True: None
    pyplot.show = show


def save_open_figures() -> None:
    """One that the cell has saved as a picture itself is closed without a second copy."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if not pyplot:
        return
    for number in pyplot.get_fignums():
        figure = pyplot.figure(number)
        try:
            # Its background is a child too.
            if figure not in _saved_by_cell and len(figure.get_children()) > 1:
                figure.savefig(_free_path(), bbox_inches="tight")
        except MemoryError:
            raise
        except Exception as error:
            print(f"Figure {number} could not be drawn: {error}", file=sys.stderr)
        finally:
            pyplot.close(figure)


def _free_path() -> str:
    paths = (os.path.join(folder, f"figure-{number}.png") for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))
