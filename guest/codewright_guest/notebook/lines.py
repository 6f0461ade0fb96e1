"""Finds the lines of a cell that are meant for IPython, and puts Python in their place."""

import ast
import re
from collections.abc import Callable

# It is given the `!` or `%`, the rest of the line, and whether an assignment comes first.
# It gives an expression, or None to leave the line as it is.
Rewrite = Callable[[str, str, bool], str | None]

_MAGIC = re.compile(
    r"""(?P<before>[ \t]*(?:[\w(\[*][\w.,*()\[\]'" \t]*=[ \t]*)?)
        (?P<mark>!(?!=)|%(?=[%A-Za-z_]))
        (?P<rest>(?:\\\n|.)*)""",
    re.VERBOSE,
)
_HELP = re.compile(r"(?P<before>[ \t]*)(?:\?\??[\w.%*]+|[\w.%*]+\?\??)[ \t]*$", re.MULTILINE)
_MAY_HAVE_EITHER = re.compile(r"(?:^|=)[ \t]*[!%?]|\?[ \t]*$", re.MULTILINE)
_TOKEN = re.compile(
    r"""\#[^\n]*
      | (?P<long>'''|\"\"\")(?:\\.|[^\\])*?(?:(?P=long)|\Z)
      | (?P<short>['"])(?:\\.|[^\\\n])*?(?:(?P=short)|(?=\n)|\Z)
      | \\\n | \w+ | .""",
    re.VERBOSE | re.DOTALL,
)


def rewrite_magics(source: str, rewrite: Rewrite, *, drops_help: bool = False) -> str:
    """Every line keeps its number. Help, as in `len?`, goes to a pager and is no output."""
    if not _MAY_HAVE_EITHER.search(source) or _is_python(source):
        return source

    parts, at = [], 0
    while at < len(source):
        magic = _MAGIC.match(source, at)
        rest = magic["rest"].replace("\\\n", " ").strip() if magic else ""
        python = magic and rewrite(magic["mark"], rest, "=" in magic["before"])
        if magic and python:
            parts.append(magic["before"] + python + "\n" * magic[0].count("\n"))
            at = magic.end()
        elif drops_help and (asked := _HELP.match(source, at)):
            parts.append(f"{asked['before']}pass")
            at = asked.end()
        else:
            end = _end_of_statement(source, at)
            parts.append(source[at:end])
            at = end
    return "".join(parts)


def _is_python(source: str) -> bool:
    try:
        compile(source, "", "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    except SyntaxError:
        return False
    return True


def ends_in_semicolon(source: str) -> bool:
    if ";" not in source:
        return False
    tokens = [each[0] for each in _TOKEN.finditer(source) if each[0].strip()[:1] not in ("", "#")]
    return tokens[-1:] == [";"]


def _end_of_statement(source: str, start: int) -> int:
    """Just past the first line end that is in no string or bracket, and follows no backslash."""
    depth = 0
    for token in _TOKEN.finditer(source, start):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(source)
