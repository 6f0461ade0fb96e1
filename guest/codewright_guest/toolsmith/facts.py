"""What a piece of code does, read from its syntax tree. None of it is run."""

import ast
import tokenize
import warnings
from io import StringIO

from ..channel import Message
from .names import SCOPES, Names
from .outline import Function, describe_function, helpers_among, tool_of
from .packages import declared_in, distributions_of

_ENDLESS = ("itertools.count", "itertools.cycle")
_TEXT_TOKENS = ("COMMENT", "STRING", "FSTRING_MIDDLE", "TSTRING_MIDDLE")


def facts_of(code: str) -> Message:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(code)
            # Finds what only the compiler does, such as a `return` outside any function.
            compile(tree, "<tool>", "exec", dont_inherit=True)
        return _read(tree, code)
    except SyntaxError as error:
        return {"syntaxError": error.msg, "line": error.lineno or 1}
    except (RecursionError, MemoryError):
        return {"syntaxError": "it is nested too deeply", "line": 1}
    except ValueError as error:
        return {"syntaxError": str(error), "line": 1}


def _read(tree: ast.Module, code: str) -> Message:
    names = Names(tree)
    defined = [node for node in tree.body if isinstance(node, Function)]
    loops = [node for node in names.loops if _is_endless(node, names) and not _can_leave(node)]
    tool = tool_of(tree, None)
    return {
        "toolName": tool and tool.name,
        "helperNames": sorted(helpers_among(defined)),
        "unknownNames": names.unknown,
        "imports": names.imports,
        "references": names.references,
        "attributes": names.attributes,
        "functions": [describe_function(node) for node in defined],
        "endlessLoops": [node.lineno for node in loops],
        "declaredPackages": declared_in(code),
        "importedPackages": distributions_of(
            each["name"].partition(".")[0] for each in names.imports
        ),
        "bareCode": _without_text(code),
    }


def _is_endless(loop: ast.While | ast.For, names: Names) -> bool:
    if isinstance(loop, ast.While):
        return isinstance(loop.test, ast.Constant) and bool(loop.test.value)
    return isinstance(loop.iter, ast.Call) and names.meanings.get(loop.iter.func) in _ENDLESS


def _can_leave(loop: ast.While | ast.For) -> bool:
    """A `break` counts only if it is this loop's, and nothing counts in a function inside it."""
    pending: list[tuple[ast.AST, bool]] = [(node, True) for node in loop.body]
    while pending:
        node, breaks_it = pending.pop()
        if isinstance(node, ast.Return | ast.Raise | ast.Assert | ast.Yield | ast.YieldFrom):
            return True
        if isinstance(node, ast.Break) and breaks_it:
            return True
        if isinstance(node, ast.While | ast.For | ast.AsyncFor):
            pending += [(inner, False) for inner in node.body]
            pending += [(inner, breaks_it) for inner in node.orelse]
        elif not isinstance(node, SCOPES):
            pending += [(inner, breaks_it) for inner in ast.iter_child_nodes(node)]
    return False


def _without_text(code: str) -> str:
    """The code with its comments and strings blanked out, and all else in its place."""
    lines = [list(line) for line in StringIO(code)]
    for token in tokenize.generate_tokens(StringIO(code).readline):
        if tokenize.tok_name[token.type] not in _TEXT_TOKENS:
            continue
        (first, start), (last, end) = token.start, token.end
        for number in range(first, last + 1):
            line = lines[number - 1]
            span = slice(start if number == first else 0, end if number == last else None)
            line[span] = [each if each == "\n" else " " for each in line[span]]
    return "".join(map("".join, lines))
