"""Tells the host what a notebook's cell shows. src/kernel/notebook-output.ts lists the messages."""

import json
import os
import re
import sys
from binascii import b2a_base64
from contextlib import redirect_stdout
from io import BytesIO, FileIO, StringIO, TextIOWrapper
from typing import Any, NamedTuple

from .. import display
from ..calls import Calls
from ..channel import Message
from ..plain_forms import is_instance
from .pretty import pretty

_METHODS = {**display.METHODS, "application/javascript": "_repr_javascript_"}
_JSON_TYPE = re.compile(r"application/(.*\+)?json")


class Handle(NamedTuple):
    """What `display` gives for a `display_id`."""

    display_id: str

    def display(self, shown: object, **options: Any) -> None:
        display.display(shown, display_id=self.display_id, **options)

    def update(self, shown: object, **options: Any) -> None:
        self.display(shown, update=True, **options)

    def __repr__(self) -> str:
        return f"<DisplayHandle display_id={self.display_id}>"


class Outputs:
    """While `display.notebook` is one of these, nothing that is shown becomes a file."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._last_descriptor = 1
        # While this is a list, what is shown goes there and not to the host.
        self.captured: list[Message] | None = None

    def send(self, output: Message) -> None:
        if self.captured is not None:
            self.captured.append(output)
        elif not self._calls.tell_in_order({"type": "notebook-output", "output": output}):
            # A child process cannot reach the host, and can still print.
            text = output.get("data", {}).get("text/plain")
            print(f"{text}\n" if text else "", end="")

    def order_streams(self) -> None:
        """Each stream has its own pipe, so a change from one to the other waits for the host."""
        outputs = self

        class Ordered(FileIO):
            def write(self, data: Any, /) -> int:
                outputs.turn_to(self.fileno())
                return super().write(data)

        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            file = Ordered(descriptor, "w", closefd=False)
            stream = TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True)
            vars(sys).update({name: stream, f"__{name}__": stream})

    def turn_to(self, descriptor: int) -> None:
        if descriptor != self._last_descriptor and not self._calls.channel.is_in_use:
            self._last_descriptor = descriptor
            self._calls.tell_in_order({"type": "notebook-output", "output": {"kind": "turn"}})

    def display(self, objects: tuple[Any, ...], raw: bool, options: Message) -> Handle | None:
        given = options.get("display_id") or (options.get("transient") or {}).get("display_id")
        display_id = os.urandom(16).hex() if given is True else given and str(given)
        kind = "update" if options.get("update") else "display"
        for each in objects:
            data, metadata = (each, {}) if raw else _forms_of(each)
            if data:
                bundle = _bundle(data, {**metadata, **(options.get("metadata") or {})})
                self.send({"kind": kind, **bundle, **({"id": display_id} if display_id else {})})
        return Handle(display_id) if display_id else None

    def show_result(self, value: object) -> str | None:
        """Gives its plain text, unless it shows itself."""
        data, metadata = _forms_of(value)
        if not data:
            return None
        self.send({"kind": "result", **_bundle(data, metadata)})
        return str(data["text/plain"])

    def clear(self, wait: bool) -> None:
        self.send({"kind": "clear", "wait": bool(wait)})

    def show_figures(self) -> None:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            figures = tuple(pyplot.figure(number) for number in pyplot.get_fignums())
            try:
                self.display(figures, False, {})
            finally:
                pyplot.close("all")


def _forms_of(value: Any) -> tuple[display.Bundle, Message]:
    """Every form that it has, and their metadata. An object that shows itself has none."""
    if is_instance(value, "plotly.basedatatypes", "BaseFigure"):
        figure = json.loads(value.to_json())
        return {"application/vnd.plotly.v1+json": figure, "text/plain": "<Plotly figure>"}, {}
    if callable(getattr(type(value), "_ipython_display_", None)):
        display.ask(value, "_ipython_display_")
        return {}, {}

    given, about = _split(display.ask(value, "_repr_mimebundle_", include=None, exclude=None))
    data, metadata = dict(given or {}), dict(about or {})
    for kind, method in _METHODS.items():
        form, about = (None, None) if kind in data else _split(display.ask(value, method))
        if form is not None:
            data[kind] = form
            metadata.update({kind: about} if about else {})
    if is_instance(value, "matplotlib.figure", "Figure") and (value.axes or value.lines):
        data["image/png"] = _picture_of(value)
    if "text/plain" not in data:
        data["text/plain"] = _text_of(value)
    return data, metadata


def _text_of(value: object) -> str:
    """A library that finds no IPython sets its printer as Python's hook, as SymPy does."""
    if sys.displayhook is sys.__displayhook__ or value is None:
        return pretty(value)
    with redirect_stdout(StringIO()) as printed:
        sys.displayhook(value)
    return printed.getvalue().removesuffix("\n")


def _split(form: Any) -> tuple[Any, Any]:
    return form if isinstance(form, tuple) and len(form) == 2 else (form, None)


def _picture_of(figure: Any) -> bytes | None:
    picture = BytesIO()
    try:
        figure.savefig(picture, format="png", dpi=figure.dpi, bbox_inches="tight")
    except MemoryError:
        raise
    except Exception as error:
        print(f"A figure could not be drawn: {error}", file=sys.stderr)
        return None
    return picture.getvalue()


def _bundle(data: display.Bundle, metadata: Message) -> Message:
    """As a notebook may hold them: JSON under a JSON type, and text under any other."""
    forms = {}
    for kind, form in data.items():
        if _JSON_TYPE.fullmatch(kind):
            forms[kind] = _as_json(form)
        elif isinstance(form, str | list):
            forms[kind] = form if isinstance(form, str) else "".join(map(str, form))
        elif isinstance(form, bytes):
            is_text = kind.startswith("text/") or kind == "image/svg+xml"
            forms[kind] = (form if is_text else b2a_base64(form, newline=False)).decode(
                errors="replace"
            )
    return {"data": forms, "metadata": _as_json(metadata)}


def _as_json(value: object) -> object:
    return json.loads(json.dumps(value, default=str), parse_constant=lambda _name: None)
