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
    """Of top-level modules. One that no package has, or that several share, is left out."""
    foreign = {*modules} - sys.stdlib_module_names
    if not foreign:
        return []
    from importlib.metadata import packages_distributions

    owners = packages_distributions()
    return sorted(owners[each][0] for each in foreign if len({*owners.get(each, ())}) == 1)


def missing_among(requirements: Iterable[str]) -> list[str]:
    """By their names alone."""
    from importlib.metadata import distributions

    return [
        each for each in requirements if not any(distributions(name=re.split(r"[^\w.-]", each)[0]))
    ]
