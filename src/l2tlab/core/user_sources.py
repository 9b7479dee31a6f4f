"""The files that a user's function is made of, and their hash."""

import ast
import hashlib
import importlib.util
import os
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from l2tlab.core.files import sha256_of
from l2tlab.core.job import fingerprint, reachable
from l2tlab.core.user_code import FilesUsed, absolute, files_used, is_users

_NAMING_FIELDS = ("id", "attr", "value")  # of a variable, an attribute and a string
_PURE = {"torch.no_grad", "torch.inference_mode", "re.compile", "Path", "set", "frozenset"}
_PURE |= {prefix + name for prefix in ("", "functools.") for name in ("cache", "lru_cache")}
_DYNAMIC = {"globals", "locals", "vars", "eval", "exec"}  # with these, any name can be reached


def imported_files(source: Path) -> set[Path]:
    """A file and the user's modules that it can import, even in a branch that is seldom taken."""
    return reachable([source.resolve()], lambda p: _imports(p) if p.suffix == ".py" else [])


def _imports(path: Path) -> Iterator[Path]:
    for node in ast.walk(_parsed(path)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name.split("."), None)
        elif isinstance(node, ast.ImportFrom):
            within = [str(path.parents[node.level - 1])] if node.level else None
            package = node.module.split(".") if node.module else []
            for alias in node.names:  # each name may be a module of the package
                yield from _files_of([*package, alias.name], within)


def _files_of(parts: list[str], within: list[str] | None) -> Iterator[Path]:
    """Find the user's files for a dotted name and its parent packages, without importing any."""
    for part in parts:
        try:
            spec = PathFinder.find_spec(part, within) if within else importlib.util.find_spec(part)
        except ValueError:  # raised for a module with no spec, such as `__main__`
            return
        if spec and spec.has_location and is_users(Path(str(spec.origin))):
            yield Path(str(spec.origin)).resolve()
        if not spec or not (within := list(spec.submodule_search_locations or [])):
            return


def files_of_function(reads: Iterable[Path]) -> FilesUsed:
    """What users' code has used so far, with the files that a study lists under `reads`."""
    used = files_used()
    return used._replace(data=sorted({*used.data, *map(absolute, reads)}))


def source_hash(source: Path, used: FilesUsed, function: str = "") -> str:
    """Hash code and data. Comments and layout do not count, nor does the project's own place.

    Given the name of a `function`, nor do the parts of its file that it cannot reach.
    """
    others = (imported_files(source) | set(used.modules)) - {source.resolve()}
    modules = [path for path in others if path.name != "__init__.py" or _has_code(path)]
    place = _places([*used.data, *used.listed], source)
    # Files that go by one name are told apart by their order, which follows their folders.
    found = [(path.name, own, _hash(path)) for path, own in _places(modules, source).items()]
    found += [(place[path][0], place[path], sha256_of(path)[:12]) for path in used.data]
    found += [(place[path][0], place[path], "") for path in used.listed]
    own, rest = _hash(source, function), [[name, digest] for name, _, digest in sorted(found)]
    return fingerprint([own, rest]) if rest else own


def _places(paths: list[Path], source: Path) -> dict[Path, tuple[str, int]]:
    """Give each file's path from the nearest folder that moves with it, and that folder's number.

    That is the function's folder, the project's, or else the one that all other files share.
    """
    homes = sorted({source.parent, Path.cwd()}, reverse=True)
    if outside := [path.parent for path in paths if not any(map(path.is_relative_to, homes))]:
        homes.append(Path(os.path.commonpath(outside)))
    places = {}
    for path in paths:
        number = next(n for n, home in enumerate(homes) if path.is_relative_to(home))
        places[path] = path.relative_to(homes[number]).as_posix(), number
    return places


def _has_code(path: Path) -> bool:
    tree = _parsed(path)
    return len(tree.body) > (ast.get_docstring(tree) is not None)


def _parsed(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # it cannot be imported, so nothing depends on it yet
        return ast.Module([], [])


def _reachable_part(tree: ast.Module, function: str) -> ast.Module:
    """Leave out the definitions, imports and constants that nothing names, which change no result.

    So a file can hold several ideas, and an edit to an evaluation retrains no model.
    """

    def names_in(statement: ast.stmt) -> set[str]:
        words = (getattr(n, key, None) for n in ast.walk(statement) for key in _NAMING_FIELDS)
        return {word.lower() for word in words if isinstance(word, str)}

    variables = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    if variables & _DYNAMIC or any("sys.modules" in ast.unparse(s) for s in tree.body):
        return tree
    body = [part for statement in tree.body for part in _split_import(statement)]
    bound = {statement: _only_binds(statement) for statement in body}
    start = [s for s, name in bound.items() if name is None or name == function]
    named = {statement: names_in(statement) for statement in body}
    kept = reachable(start, lambda s: [x for x in body if bound[x] in named[s]])
    is_whole = function not in bound.values() and not any(function in named[s] for s in kept)
    return tree if is_whole else ast.Module([s for s in body if s in kept], [])


def _split_import(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.ImportFrom):
        return [ast.ImportFrom(statement.module, [n], statement.level) for n in statement.names]
    return [statement]


def _is_pure(call: ast.expr) -> bool:
    """Tell whether a call or a decorator is a common one that is known to change nothing else."""
    return ast.unparse(call.func if isinstance(call, ast.Call) else call) in _PURE


def _only_binds(statement: ast.stmt) -> str | None:
    """Give the name that a statement defines, or None if it may do anything more."""
    match statement:
        case ast.FunctionDef(name=name, decorator_list=decorators) if all(
            map(_is_pure, decorators)
        ):
            return name.lower()
        case ast.ClassDef(name=name, decorator_list=[], bases=bases, keywords=[]):
            # A class of another base may register itself with it.
            is_plain = all(ast.unparse(base).endswith("Module") for base in bases)
            return name.lower() if is_plain else None
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]) if alias.name != "*":
            return (alias.asname or alias.name).partition(".")[0].lower()
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            calls = (n for n in ast.walk(value) if isinstance(n, ast.Call | ast.NamedExpr))
            return name.lower() if all(map(_is_pure, calls)) else None
        case ast.Expr(value=ast.Constant()):
            return "a docstring"
    return None


def _hash(path: Path, function: str = "") -> str:
    def shape(node: object) -> object:
        # Not ast.dump, whose text changes with the version of Python.
        if isinstance(node, ast.AST):
            fields = [(k, shape(v)) for k, v in ast.iter_fields(node) if v is not None and v != []]
            return [type(node).__name__, fields]
        return [shape(item) for item in node] if isinstance(node, list) else node

    if path.suffix != ".py":  # a compiled module
        return sha256_of(path)[:12]
    tree = _reachable_part(_parsed(path), function) if function else _parsed(path)
    return hashlib.sha256(ascii(shape(tree)).encode()).hexdigest()[:12]
