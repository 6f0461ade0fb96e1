"""IPython's display protocol. A picture or a page becomes a file, as there is no screen."""

import json
import os
import re
import sys
from binascii import a2b_base64
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any

from .channel import Message
from .plain_forms import is_instance, plain_form
from .values import encode_plain

if TYPE_CHECKING:
    from .notebook.outputs import Outputs

Bundle = dict[str, Any]

# The runner sets these. `announce` says whether the host has heard, as it does only from a cell.
folder = "."
announce: Callable[[Message], bool] = lambda _message: False  # noqa: E731
# In a notebook, this takes all that is shown.
notebook: "Outputs | None" = None

_MAX_INLINE_CHARS = 100_000
_PICTURES = {
    "image/png": "png",
    "image/jpeg": "jpg",
    "image/svg+xml": "svg",
    "image/gif": "gif",
    "image/webp": "webp",
    "application/pdf": "pdf",
}
_TEXTS = {
    "text/html": "html",
    "text/markdown": "md",
    "text/latex": "tex",
    "application/json": "json",
}
METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "application/pdf": "_repr_pdf_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
}
_ROWS = "application/vnd.codewright.rows+json"
_NOT_JUST_TEXT = r"(?i)<(script|iframe|canvas|img|svg|video|audio)\b"
_BARE_REPR = r"<[\w.<>]+ (object( at \w+)?|at \w+)>"
_PLAIN_TYPES = frozenset((int, float, bool, str, bytes, list, tuple, dict, set))
_open = open


class _Handle:
    """Nothing that was shown can be changed, so an update is shown anew."""

    def display(self, shown: object, **options: Any) -> None:
        display(shown, **options)

    update = display


def display(*objects: Any, raw: bool = False, **options: object) -> object:
    """Shows each object in its richest form: a picture, a page, a table or text."""
    if notebook:
        return notebook.display(objects, raw, options)
    for each in objects:
        if raw and isinstance(each, dict):
            publish(each)
        elif is_instance(each, "matplotlib.figure", "Figure"):
            sys.modules[f"{__package__}.plots"].show_figure(each, again=True)
        elif (bundle := _bundle_of(each)) or not hasattr(type(each), "_ipython_display_"):
            publish({"text/plain": repr(each), **bundle, **_exact_rows(each)})
        else:
            each._ipython_display_()
    return _Handle() if options.get("display_id") else None


def show_last_value(value: Any) -> str:
    """Shows the rich forms of a cell's last expression, and gives its text."""
    text = repr(value)
    if type(value) in _PLAIN_TYPES:
        return text
    if is_instance(value, "matplotlib.figure", "Figure"):
        sys.modules[f"{__package__}.plots"].show_figure(value, if_drawn_on=True)
    elif bundle := _bundle_of(value):
        return publish({"text/plain": text, **bundle}, prints=False) or text
    else:
        _ask(value, "_ipython_display_")
    return text


def publish(bundle: Bundle, *, prints: bool = True) -> str:
    """Gives the text that stands for it, which a picture or a page with scripts has none of."""
    if picture := next((kind for kind in _PICTURES if bundle.get(kind)), None):
        try:
            data = bundle[picture]
            is_base64 = isinstance(data, str) and picture != "image/svg+xml"
            show_file(_save(a2b_base64(data) if is_base64 else data, _PICTURES[picture]))
            return ""
        except (TypeError, ValueError) as error:
            print(f"Its {picture} could not be shown: {error}", file=sys.stderr)

    forms = {
        kind: form if isinstance(form, str) else json.dumps(form, default=str)
        for kind, form in bundle.items()
        if form is not None and (kind in _TEXTS or kind.endswith("+json"))
    }
    page, text = forms.get("text/html", ""), str(bundle.get("text/plain", ""))
    if re.search(_NOT_JUST_TEXT, page):
        show_file(_save(page, "html"))
        return ""

    is_bare = not text or re.fullmatch(_BARE_REPR, text)
    if is_bare:
        text = _text_of_html(page) if page else next(iter(forms.values()), text)
    line = f"{text}\n" if prints else ""
    large = next((kind for kind in forms if len(forms[kind]) > _MAX_INLINE_CHARS), None)
    if saved := "text/html" if is_bare and page else large:
        print(line, end="")
        show_file(_save(forms[saved], _TEXTS.get(saved, "json")))
    else:
        # The host prints it, so as to know its place, unless the code has redirected its output.
        is_rich = forms and len(line) <= _MAX_INLINE_CHARS and sys.stdout is sys.__stdout__
        if not (is_rich and announce({"type": "display", "data": forms, "text": line})):
            print(line, end="")
    return text


def _exact_rows(value: Any) -> Bundle:
    """A DataFrame's heading and rows as data, since its HTML rounds numbers and leaves rows out."""
    is_frame = any(is_instance(value, each, "DataFrame") for each in ("pandas", "polars"))
    if is_frame and 0 < len(value) * len(value.columns) <= _MAX_INLINE_CHARS // 4:
        with suppress(TypeError, ValueError):
            form: Any = plain_form(value)
            records = list(form.items)
            rows = encode_plain([list(records[0]), *(list(each.values()) for each in records)])
            return {_ROWS: rows} if len(rows) <= _MAX_INLINE_CHARS else {}
    return {}


def _text_of_html(page: str) -> str:
    """Its words, with a table's rows on lines."""
    from html import unescape

    page = " ".join(re.sub(r"(?is)<style\b.*?</style>", "", page).split())
    page = re.sub(r"(?i)</t[dh]>\s*(?=<t[dh])", " | ", page)
    page = re.sub(r"(?i)<br\b[^<>]*>|</(tr|p|h\d|li|div|caption)>", "\n", page)
    lines = unescape(re.sub(r"<[^<>]*>", "", page)).splitlines()
    return "\n".join(filter(None, map(str.strip, lines)))


def show_file(path: str) -> None:
    announce({"type": "display", "file": os.path.relpath(path, folder), "data": {}, "text": ""})


def free_path(extension: str) -> str:
    paths = (os.path.join(folder, f"figure-{number}.{extension}") for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


def _save(content: str | bytes, extension: str) -> str:
    if extension == "html" and isinstance(content, str) and not content.isascii():
        # A browser takes a file with no mark for Windows-1252.
        content = f"\ufeff{content}"
    data = content.encode(errors="replace") if isinstance(content, str) else memoryview(content)
    path = free_path(extension)
    with _open(path, "wb") as file:
        file.write(data)
    return path


def _bundle_of(value: Any) -> Bundle:
    if is_instance(value, "plotly.basedatatypes", "BaseFigure"):
        # Its own forms load their script from the network.
        return {"text/html": value.to_html(include_plotlyjs=True)}

    bundle = dict(_ask(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    for kind, method in METHODS.items():
        if any(bundle.get(picture) for picture in _PICTURES):
            break
        if kind not in bundle and (form := _ask(value, method)) is not None:
            bundle[kind] = form
    return bundle


def _ask(value: object, method: str, **keywords: object) -> Any:
    form = ask(value, method, **keywords)
    # The second of a pair is metadata.
    return form[0] if isinstance(form, tuple) else form


def ask(value: object, method: str, **keywords: object) -> Any:
    """What one of the protocol's methods gives, or None if it is missing or fails."""
    # On the class, as some objects answer to any name.
    if not callable(getattr(type(value), method, None)):
        return None
    try:
        return getattr(value, method)(**keywords)
    except NotImplementedError:
        return None
    except MemoryError:
        raise
    except Exception as error:
        print(f"{type(value).__name__}.{method} failed: {error!r}", file=sys.stderr)
        return None


def fit_ipython(module: Any) -> None:
    """With no shell of its own, IPython's `display` would only print."""
    clear_terminal = module.clear_output

    def publish_display_data(
        data: Bundle, metadata: object = None, *_: object, **more: Any
    ) -> None:
        display(data, raw=True, metadata=metadata, **more)

    def clear_output(wait: bool = False) -> None:
        (notebook.clear if notebook else clear_terminal)(wait)

    module.display = display
    module.publish_display_data = publish_display_data
    module.clear_output = clear_output


def fit_pillow(module: Any) -> None:
    def show(image: Any, title: object = None) -> None:
        is_savable = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
        display(image if is_savable else image.convert(module.getmodebase(image.mode)))

    module.Image.show = show


def fit_plotly(renderers: Any) -> None:
    def show(fig: object, *_positional: object, **_keywords: object) -> None:
        from plotly.graph_objects import Figure  # type: ignore[import-not-found]

        display(Figure(fig) if isinstance(fig, dict) else fig)

    renderers.show = show
