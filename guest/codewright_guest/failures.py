"""An exception as the host and the model see it."""

import sys
from collections.abc import Callable
from contextlib import suppress
from os import listdir
from os.path import dirname, join, split
from traceback import StackSummary, TracebackException, walk_tb

from .channel import Message

MAX_TEXT_CHARS = 64 * 1024

_RUNNER_FOLDER = f"{dirname(__file__)}/"

MIN_LIKENESS = 0.75
MAX_NAME_CHARS = 40
MAX_CANDIDATES = 750

# Each may say what an `OSError` means in this jail, where its own words would mislead.
explainers: list[Callable[[OSError], str | None]] = []


def describe(error: BaseException) -> Message:
    name, message = type(error).__name__, _message_of(error)
    try:
        traceback = _traceback_of(error)
    except Exception:
        # `traceback` trusts an exception's attributes, which may be the cell's own code.
        stand_in = type(name, (Exception,), {"__module__": "builtins"})(message)
        traceback = _traceback_of(stand_in.with_traceback(error.__traceback__))
    if isinstance(error, OSError) and type(error).__module__ == "builtins":
        for meaning in filter(None, (explain(error) for explain in explainers)):
            message, traceback = f"{message}. {meaning}", f"{traceback.rstrip()}. {meaning}\n"
    return {
        "name": clip(name, 200),
        "message": clip(message, MAX_TEXT_CHARS),
        "traceback": clip(traceback, MAX_TEXT_CHARS),
    }


def clip(text: str, max_chars: int) -> str:
    """Keeps the head and the tail."""
    if len(text) <= max_chars:
        return text
    kept = max_chars // 2 - 32
    return f"{text[:kept]}\n[… {len(text) - 2 * kept} characters cut …]\n{text[-kept:]}"


def _message_of(error: BaseException) -> str:
    try:
        return str(error)
    except BaseException:
        return "<the exception's __str__ failed>"


def _traceback_of(error: BaseException) -> str:
    report = TracebackException(type(error), error, error.__traceback__)
    _keep_cell_frames(report)
    traceback = "".join(report.format())
    if isinstance(error, FileNotFoundError) and (meant := _file_meant(error.filename)):
        return f"{traceback.rstrip()}. Did you mean: {meant!a}?\n"
    return _with_suggestion(traceback, error) if sys.version_info < (3, 12) else traceback


def _file_meant(path: object) -> str | None:
    """A name that looks the same, but has a decomposed accent or an unusual space."""
    with suppress(OSError, TypeError, ValueError):
        from unicodedata import normalize

        folder, typed = split(str(path))
        for name in listdir(folder or "."):
            if name != typed and normalize("NFKC", name) == normalize("NFKC", typed):
                return join(folder, name)
    return None


def _keep_cell_frames(first: TracebackException) -> None:
    # What comes before the cell's first frame is the runner, or the event loop that it drives.
    while first.stack and not first.stack[0].filename.startswith(("<cell ", "<tool ")):
        del first.stack[0]

    reports = [first]
    for report in reports:
        frames = [frame for frame in report.stack if not frame.filename.startswith(_RUNNER_FOLDER)]
        report.stack = StackSummary.from_list(frames)
        linked = [
            report.__cause__,
            report.__context__,
            *(getattr(report, "exceptions", None) or ()),
        ]
        reports.extend(each for each in linked if each is not None)


def _with_suggestion(traceback: str, error: BaseException) -> str:
    """Adds the "Did you mean" that `traceback` leaves out before Python 3.12."""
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
