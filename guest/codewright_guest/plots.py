"""Shows Matplotlib's figures as PNG files, in whichever of the machine's fonts has their letters.

A figure's `stale` flag, which any change to it raises, says whether it has been saved as it is.
"""

import os
import sys
from contextlib import suppress
from functools import cache, wraps
from typing import Any
from weakref import WeakKeyDictionary

from . import display

# A letter from each of the scripts that Matplotlib's own font lacks.
_SAMPLE_LETTERS = "汉漢あ한กअঅஅ"

# Closed here, so that the next plot starts afresh. Code that holds one may still draw on it.
_put_away: WeakKeyDictionary[Any, None] = WeakKeyDictionary()
# The pictures that figures were saved as, until those are shown.
_unshown: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
_last_shown: Any = None


def capture(pyplot: Any) -> None:
    save_figure, save_current = pyplot.Figure.savefig, pyplot.savefig

    @wraps(save_figure)
    def savefig(figure: Any, fname: object, *positional: object, **keywords: object) -> None:
        save_figure(figure, fname, *positional, **keywords)
        path = _picture_for_user(fname)
        figure.stale = not path
        if path:
            _unshown[figure] = path

    @wraps(save_current)
    def save_current_or_last(*positional: object, **keywords: object) -> None:
        # After `show` there is no current figure, and Matplotlib would save a blank one.
        figure = _last_shown if _last_shown and not pyplot.get_fignums() else pyplot.gcf()
        figure.savefig(*positional, **keywords)

    def show(*_positional: object, **_keywords: object) -> None:
        """Saves the open figures as PNG files, and closes them."""
        show_open_figures()

    pyplot.Figure.savefig = savefig
    pyplot.Figure.show = lambda figure, warn=True: show_figure(figure)
    pyplot.savefig = save_current_or_last
    pyplot.show = show


def show_open_figures() -> None:
    global _last_shown
    if display.notebook:
        display.notebook.show_figures()
        return
    pyplot = sys.modules.get("matplotlib.pyplot")
    if not pyplot:
        return
    for figure in list(_put_away):
        show_figure(figure)

    # One with nothing on it yet stays open, for a later cell to draw on.
    for figure in filter(_has_content, [pyplot.figure(each) for each in pyplot.get_fignums()]):
        show_figure(figure)
        pyplot.close(figure)
        _put_away[figure], _last_shown = None, figure


def show_figure(figure: Any, *, again: bool = False, if_drawn_on: bool = False) -> None:
    """Unless asked for `again`, a figure that is as it was last shown is left."""
    if display.notebook or (if_drawn_on and not _has_content(figure)):
        return
    try:
        is_gone = figure in _unshown and not os.path.exists(_unshown[figure])
        if figure.stale or is_gone or (again and figure not in _unshown):
            path = display.free_path("png")
            figure.savefig(path, bbox_inches="tight")
            _unshown[figure] = path
    except MemoryError:
        raise
    except Exception as error:
        print(f"A figure could not be drawn: {error}", file=sys.stderr)
    figure.stale = False
    if figure in _unshown:
        display.show_file(_unshown.pop(figure))


def _has_content(figure: Any) -> bool:
    drawn = [figure.texts, figure.images, figure.patches, figure.lines, figure.artists]
    drawn += [axes.has_data() or axes.texts or axes.tables or axes.artists for axes in figure.axes]
    return any(drawn)


def _picture_for_user(fname: object) -> str | None:
    if not isinstance(fname, (str, os.PathLike)):
        return None
    path = os.path.realpath(os.fsdecode(fname))
    is_shown = path.startswith(display.folder + os.sep) and os.path.isfile(path)
    return path if is_shown and not path.endswith((".pdf", ".svg", ".eps")) else None


def add_fallback_fonts(module: Any) -> None:
    """Whatever font the code names, these follow it. Styles would reset a list in `rcParams`."""
    find_fonts = module.FontManager._find_fonts_by_props

    @cache
    def fallback_files() -> list[str]:
        missing, files = set(_SAMPLE_LETTERS), []
        own = module.mpl.get_data_path()
        fonts = [font for font in module.fontManager.ttflist if not font.fname.startswith(own)]
        fonts.sort(key=lambda font: (font.style != "normal", font.weight != 400, font.fname))
        for path in dict.fromkeys(font.fname for font in fonts):
            if not missing:
                break
            with suppress(OSError, RuntimeError):
                font = module.ft2font.FT2Font(path)
                if found := {letter for letter in missing if font.get_char_index(ord(letter))}:
                    missing -= found
                    files.append(path)
        return files

    @wraps(find_fonts)
    def find_with_fallbacks(*positional: object, **keywords: object) -> list[str]:
        found = find_fonts(*positional, **keywords)
        return [*found, *(path for path in fallback_files() if path not in found)]

    module.FontManager._find_fonts_by_props = find_with_fallbacks
