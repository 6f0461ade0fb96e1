"""`%pip install`. What the sandbox lacks goes through the `installs` door."""

import builtins
import operator
import re
import shlex

from ..installs import HARMLESS_OPTION, normal_name, present_versions
from ..policy import PolicyError

_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(.*)")
_CLAUSE = re.compile(r"\s*([<>=!]=|[<>])\s*(\d+(?:\.\d+)*)\s*")
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}


def install(arguments: list[str]) -> None:
    present = present_versions()
    missing = [each for each in _requirements_in(arguments) if not _is_met(each, present)]
    if not missing:
        print("That is installed already.")
    elif installer := vars(builtins).get("install_packages"):
        installer(missing)
    else:
        raise PolicyError(
            f"this sandbox may not install {shlex.join(missing)}. Name each with --package or "
            "--allow-install, or in the sandbox's `packages` or `installs`"
        )


def _requirements_in(arguments: list[str]) -> list[str]:
    found: list[str] = []
    words = iter(arguments)
    for word in words:
        if word in ("-r", "--requirement"):
            with open(next(words, "requirements.txt"), encoding="utf-8-sig") as file:
                found += filter(None, (line.partition("#")[0].strip() for line in file))
        elif not HARMLESS_OPTION.fullmatch(word):
            found.append(word)
    return found


def _is_met(requirement: str, present: dict[str, str]) -> bool:
    """False too where it is no plain comparison of releases, which only the host can judge."""
    parts = _REQUIREMENT.fullmatch(requirement)
    version = parts and present.get(normal_name(parts[1]))
    if not parts or not version:
        return False
    clauses = [_CLAUSE.fullmatch(each) for each in parts[2].split(",") if each]
    return all(
        clause
        and version.replace(".", "").isdigit()
        and _COMPARISONS[clause[1]](_release(version), _release(clause[2]))
        for clause in clauses
    )


def _release(version: str) -> list[int]:
    return [int(number) for number in re.sub(r"(\.0+)+$", "", version).split(".")]
