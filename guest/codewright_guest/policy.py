"""Guard rails on a cell's own code. They keep a model on course; the sandbox is the boundary."""

import builtins
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, NoReturn

from .channel import Message

RESTRICTED_BUILTINS = ("breakpoint", "compile", "eval", "exec", "help", "input", "open")


class PolicyError(Exception):
    """The sandbox's policy does not allow this."""

    __module__ = "builtins"


class ImportPolicyError(PolicyError, ImportError):
    """Also an ImportError, so that code with a fallback for a missing module takes it."""

    __module__ = "builtins"


def builtins_under(policy: Message) -> dict[str, Any] | ModuleType:
    """The cells' `__builtins__`. Modules keep the real ones, so what they do inside is free."""
    allowed = policy.get("imports")
    restricted = policy.get("builtins") == "restricted"
    if allowed is None and not restricted:
        return builtins

    names = dict(vars(builtins))
    names["__import__"] = _guard_import(allowed, refuse_direct_calls=restricted)
    if restricted:
        names.update({name: _refusal(name) for name in RESTRICTED_BUILTINS})
    return names


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*_positional: object, **_keywords: object) -> NoReturn:
        raise PolicyError(
            f"the builtin '{name}' is not allowed. "
            f"All builtins are allowed except: {', '.join(RESTRICTED_BUILTINS)}, __import__"
        )

    return refuse


def _guard_import(allowed: list[str] | None, *, refuse_direct_calls: bool) -> Callable[..., Any]:
    real_import = builtins.__import__

    def guarded_import(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if globals is None and refuse_direct_calls:
            _refusal("__import__")()
        # C code, such as `strptime`, imports through its caller's builtins with these arguments.
        from_c_code = fromlist == [] and globals is not None and globals is locals
        if allowed is not None and not from_c_code and not _admits(allowed, name, fromlist):
            listed = ", ".join(allowed) or "none"
            raise ImportPolicyError(f"importing '{name}' is not allowed. Allowed imports: {listed}")
        return real_import(name, globals, locals, fromlist or (), level)

    return guarded_import


def _admits(allowed: list[str], name: str, fromlist: Sequence[str] | None) -> bool:
    wanted = [f"{name}.{item}" for item in fromlist] if fromlist else [name]
    prefixes = tuple(f"{module}." for module in ["__future__", *allowed])
    return all(f"{module}.".startswith(prefixes) for module in wanted)
