"""The packages that a tool needs: those that it imports, and any that it declares as in PEP 723."""

import ast
import re
import sys
from collections.abc import Iterable
from json import dumps

_BLOCK = re.compile(r"^# /// script\n((?:#.*\n)*?)# ///$", re.MULTILINE)
_DEPENDENCIES = re.compile(
    r"""^\s*dependencies\s*=\s*(\[(?:"[^"]*"|'[^']*'|[^]"'])*\])""", re.MULTILINE
)


def declared_in(code: str) -> list[str]:
    """Raises ValueError or SyntaxError if they are not a list of texts."""
    block = _BLOCK.search(code)
    listed = block and _DEPENDENCIES.search(re.sub(r"(?m)^#", "", block[1]))
    return [str(each) for each in ast.literal_eval(listed[1])] if listed else []


def declaration_of(packages: Iterable[str]) -> str:
    """The reverse of `declared_in`."""
    listed = sorted({*packages})
    return f"# /// script\n# dependencies = {dumps(listed)}\n# ///\n" if listed else ""


def distributions_of(modules: Iterable[str]) -> list[str]:
    """Of top-level modules. One that no package has, or that several share, is left out.

    So is one that another brings with it, as a sandbox does not list numpy beside pandas.
    """
    foreign = {*modules} - sys.stdlib_module_names
    if not foreign:
        return []
    from importlib.metadata import packages_distributions, requires

    owners = packages_distributions()
    found = sorted({owners[each][0] for each in foreign if len({*owners.get(each, ())}) == 1})
    for owner in found[:]:
        needs = (requires(owner) or []) if owner in found else []
        brought = {_name_of(each) for each in needs if "extra" not in each.partition(";")[2]}
        found = [each for each in found if _name_of(each) not in brought]
    return found


def missing_among(requirements: Iterable[str]) -> list[str]:
    """By their names alone."""
    from importlib.metadata import distributions

    return [each for each in requirements if not any(distributions(name=_name_of(each)))]


def _name_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()
