"""The files that a user's objective is made of, and their hash."""

import ast
import hashlib
import importlib.util
from collections.abc import Collection, Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from l2tlab.core.files import sha256_of
from l2tlab.core.job import fingerprint, reachable
from l2tlab.core.user_code import is_users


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


def source_hash(source: Path, others: Collection[Path]) -> str:
    """Hash code and data files. Comments, layout and the names of folders do not count."""
    own = _hash(source)
    rest = [
        [path.name, _hash(path)]
        for path in others
        if path != source.resolve() and (path.name != "__init__.py" or _has_code(path))
    ]
    return fingerprint([own, sorted(rest)]) if rest else own


def _has_code(path: Path) -> bool:
    tree = _parsed(path)
    return len(tree.body) > (ast.get_docstring(tree) is not None)


def _parsed(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # it cannot be imported, so nothing depends on it yet
        return ast.Module([], [])


def _hash(path: Path) -> str:
    def shape(node: object) -> object:
        # Not ast.dump, whose text changes with the version of Python.
        if isinstance(node, ast.AST):
            fields = [(k, shape(v)) for k, v in ast.iter_fields(node) if v is not None and v != []]
            return [type(node).__name__, fields]
        return [shape(item) for item in node] if isinstance(node, list) else node

    if path.suffix != ".py":
        return sha256_of(path)[:12]
    return hashlib.sha256(ascii(shape(_parsed(path))).encode()).hexdigest()[:12]
