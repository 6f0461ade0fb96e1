"""Turns Matplotlib's figures into PNG files, as there is no screen to show them on.

A figure's `stale` flag, which any change to it raises, says whether it has been saved as it is.
"""

import os
import sys
from functools import wraps
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

# The runner sets this to its working folder.
folder = "."

# Closed here, so that the next plot starts afresh. Code that holds one may still draw on it.
_put_away: WeakKeyDictionary[Any, None] = WeakKeyDictionary()
_last_shown: Any = None


def capture(pyplot: Any) -> None:
    save_figure, save_current = pyplot.Figure.savefig, pyplot.savefig

    @wraps(save_figure)
    def savefig(figure: Any, fname: object, *positional: object, **keywords: object) -> None:
        save_figure(figure, fname, *positional, **keywords)
        figure.stale = not _is_picture_for_user(fname)

    @wraps(save_current)
    def save_current_or_last(*positional: object, **keywords: object) -> None:
        # After `show` there is no current figure, and Matplotlib would save a blank one.
        figure = _last_shown if _last_shown and not pyplot.get_fignums() else pyplot.gcf()
        figure.savefig(*positional, **keywords)

    def show(*_positional: object, **_keywords: object) -> None:
        """Saves the open figures as PNG files, and closes them."""
        save_open_figures()

    pyplot.Figure.savefig = savefig
    pyplot.Figure.show = lambda figure, warn=True: _save(figure)
    pyplot.savefig = save_current_or_last
    pyplot.show = show


def save_open_figures() -> None:
    global _last_shown
    pyplot = sys.modules.get("matplotlib.pyplot")
    if not pyplot:
        return
    for figure in list(_put_away):
        _save(figure)

    # One with nothing on it yet stays open, for a later cell to draw on.
    for figure in filter(_has_content, [pyplot.figure(each) for each in pyplot.get_fignums()]):
        _save(figure)
        pyplot.close(figure)
        _put_away[figure], _last_shown = None, figure


def _save(figure: Any) -> None:
    if not figure.stale:
        return
    try:
        figure.savefig(_free_path(), bbox_inches="tight")
    except MemoryError:
        raise
    except Exception as error:
        print(f"A figure could not be drawn: {error}", file=sys.stderr)
        figure.stale = False


def _has_content(figure: Any) -> bool:
    drawn = [figure.texts, figure.images, figure.patches, figure.lines, figure.artists]
    drawn += [axes.has_data() or axes.texts or axes.tables or axes.artists for axes in figure.axes]
    return any(drawn)


def _is_picture_for_user(fname: object) -> bool:
    if not isinstance(fname, (str, os.PathLike)):
        return False
    path = os.path.abspath(os.fsdecode(fname))
    return path.startswith(folder + os.sep) and not path.endswith((".pdf", ".svg", ".eps"))


def _free_path() -> str:
    paths = (os.path.join(folder, f"figure-{number}.png") for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))
