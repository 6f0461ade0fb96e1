"""The "Did you mean" of a traceback, which `traceback` leaves out before Python 3.12."""

from traceback import walk_tb

MIN_LIKENESS = 0.75
MAX_NAME_CHARS = 40
MAX_CANDIDATES = 750


def with_suggestion(traceback: str, error: BaseException) -> str:
    """Adds the name that a misspelt one is most like, if there is any."""
    try:
        meant = _name_meant(error)
    except BaseException:  # An object's `__dir__` is the cell's own code.
        return traceback
    return f"{traceback.rstrip()}. Did you mean: {meant!r}?\n" if meant else traceback


def _name_meant(error: BaseException) -> str | None:
    if not isinstance(error, NameError | AttributeError) or not error.name:
        return None
    from difflib import get_close_matches

    if isinstance(error, AttributeError):
        names = dir(error.obj)
    else:
        *_, (frame, _line) = walk_tb(error.__traceback__)
        names = [*frame.f_code.co_varnames, *frame.f_globals, *frame.f_builtins]
    if len(error.name) > MAX_NAME_CHARS or len(names) > MAX_CANDIDATES:
        return None
    others = [name for name in names if name != error.name]
    return next(iter(get_close_matches(error.name, others, 1, MIN_LIKENESS)), None)
