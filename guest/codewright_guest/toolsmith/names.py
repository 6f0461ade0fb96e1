"""What the names in a syntax tree stand for, going by its scopes and imports."""

import ast
import builtins
from collections.abc import Iterable
from importlib import import_module

from ..channel import Message

# A name that an import bound stands for that dotted path. Any other of the code's own, for None.
Scope = dict[str, str | None]

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

# Importing these does nothing else, so they may be asked. Any other could run a stranger's code.
_QUIET_MODULES = (
    *("bisect", "cmath", "codecs", "collections", "datetime", "decimal", "fractions", "functools"),
    *("heapq", "io", "itertools", "json", "math", "operator", "random", "re", "statistics"),
    *("string", "textwrap", "typing"),
)


class Names:
    def __init__(self, tree: ast.Module) -> None:
        self.imports: list[Message] = []
        # Uses of what the code did not define itself: builtins, tools, and what it imported.
        self.references: list[Message] = []
        self.attributes: list[Message] = []
        self.loops: list[ast.While | ast.For] = []
        self.meanings: dict[ast.AST, str] = {}
        self._called: set[ast.AST] = set()
        self._unbound: list[ast.Name] = []
        self._globals: set[str] = set()
        self._visit_all(tree.body, [bound_by(tree.body)], [])

        starred = [each["name"][:-2] for each in self.imports if each["name"].endswith(".*")]
        stars = [module for module in starred if _names_starred_from(module) is None]
        unknown = [node for node in self._unbound if node.id not in self._globals]
        for star in stars:
            for node in unknown:
                self._refer(node, f"{star}.{node.id}")
        # Neither the code's own nor builtins. An `import *` that is not understood may bind any.
        self.unknown: list[Message] = [
            {"name": node.id, "line": node.lineno} for node in unknown if not stars
        ]

    def _visit_all(self, nodes: Iterable[ast.AST], scopes: list[Scope], own: list[Scope]) -> None:
        """`own` is a class's scope, which its body sees and its methods do not."""
        for node in nodes:
            self._visit(node, scopes, own)

    def _visit(self, node: ast.AST, scopes: list[Scope], own: list[Scope]) -> None:
        children = list(ast.iter_child_nodes(node))
        if type_parameters := getattr(node, "type_params", None):
            scopes = [bound_by(type_parameters), *scopes]
        if isinstance(node, SCOPES):
            body = node.body if isinstance(node.body, list) else [node.body]
            self._visit_all([child for child in children if child not in body], scopes, own)
            if isinstance(node, ast.ClassDef):
                self._visit_all(body, scopes, [bound_by(body)])
            else:
                self._visit_all(body, [bound_by([node.args, *body]), *scopes], [])
            return
        if isinstance(node, _COMPREHENSIONS):
            scopes = [bound_by([each.target for each in node.generators]), *scopes]

        if isinstance(node, ast.Call):
            self._called.add(node.func)
        self._visit_all(children, scopes, own)
        self._note(node, [*own, *scopes])

    def _note(self, node: ast.AST, scopes: list[Scope]) -> None:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            self._refer(node, next((each[node.id] for each in scopes if node.id in each), node.id))
            is_given = hasattr(builtins, node.id) or node.id.startswith("__")
            if not is_given and not any(node.id in each for each in scopes):
                self._unbound.append(node)
        elif isinstance(node, ast.Global):
            self._globals.update(node.names)
        elif isinstance(node, ast.Attribute):
            self.attributes.append({"name": node.attr, "line": node.end_lineno})
            owner = self.meanings.get(node.value)
            self._refer(node, owner and f"{owner}.{node.attr}")
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self.imports += [
                {"name": _path_of(node, each), "line": node.lineno} for each in node.names
            ]
        elif isinstance(node, ast.While | ast.For):
            self.loops.append(node)

    def _refer(self, node: ast.expr, meaning: str | None) -> None:
        if meaning:
            self.meanings[node] = meaning
            name = meaning.removeprefix("builtins.")
            self.references.append(
                {"name": name, "line": node.lineno, "isCall": node in self._called}
            )


def _path_of(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    if isinstance(statement, ast.Import):
        return alias.name
    module = f"{statement.module}." if statement.module else ""
    return "." * statement.level + module + alias.name


def bound_by(nodes: Iterable[ast.AST]) -> Scope:
    """The names that these bind in their own scope."""
    scope: Scope = {}
    outer: list[str] = []
    pending = list(nodes)
    for node in pending:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                is_whole = alias.asname or isinstance(node, ast.ImportFrom)
                scope[name] = _path_of(node, alias) if is_whole else name
                if name == "*" and isinstance(node, ast.ImportFrom):
                    starred = _names_starred_from(node.module) or []
                    scope.update({each: f"{node.module}.{each}" for each in starred})
        elif isinstance(node, ast.Global | ast.Nonlocal):
            outer += node.names
        elif name := _name_bound_by(node):
            scope.setdefault(name, None)

        if isinstance(node, ast.comprehension):
            pending += node.ifs
        elif not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)
    return {name: meaning for name, meaning in scope.items() if name not in outer}


def _name_bound_by(node: ast.AST) -> str:
    if isinstance(node, ast.Name):
        return "" if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.arg):
        return node.arg
    # Definitions, exception handlers and the patterns of `match`.
    name = getattr(node, "name", None) or getattr(node, "rest", None)
    return name if isinstance(name, str) else ""


def _names_starred_from(module: str | None) -> list[str] | None:
    """The names that `from module import *` binds, or None if there is no telling."""
    if module not in _QUIET_MODULES:
        return None
    names = vars(import_module(module))
    return [*names.get("__all__", (name for name in names if not name.startswith("_")))]
