"""Users' own code: loading it, noting the files that it opens, and naming a line that fails."""

import contextlib
import functools
import hashlib
import importlib
import os
import signal
import sys
import sysconfig
import threading
import traceback
import types
from collections.abc import Iterator
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from l2tlab.core.errors import Skip, UserError
from l2tlab.core.fresh_process import users_folders
from l2tlab.project import PACKAGE

_CALL_SECONDS, _LOADING_FACTOR = 60, 5
_SYSTEM = ["/dev", "/etc", "/proc", "/sys", "/usr/lib"]
_EVENTS = ("open", "exec", "sqlite3.connect", "os.scandir", "os.listdir")
_NOT_USERS = [str(PACKAGE), sysconfig.get_path("stdlib"), *_SYSTEM]

_plugins: set[Path] = set()  # the installed packages that offer a function
_neighbours: set[str] = set()  # the modules that users' files have imported
_opened: dict[str, bool] = {}  # the files that users' code opened, and whether it only read each
_listed: set[str] = set()  # the folders whose files it has listed
caches: set[Path] = set()  # the files and folders that a study declares not to be inputs
_is_running = False


def is_users(path: Path) -> bool:
    """Whether a file is a user's code or data, and no part of a library, a cache or the system."""
    if any(map(path.is_relative_to, _plugins)):
        return True
    if {"site-packages", "dist-packages"} & set(path.parts):
        return False
    if any(part.endswith((".dist-info", ".egg-info")) for part in path.parts):
        return False
    in_home = path.relative_to(Path.home()).parts if path.is_relative_to(Path.home()) else ()
    if in_home and in_home[0].startswith(".") and not any(map(path.is_relative_to, users_folders)):
        return False
    return not any(map(path.is_relative_to, _NOT_USERS))


@functools.cache
def load_file(path: Path, source: bytes) -> types.ModuleType:
    """Run a user's file as a module, which can import the files beside it and the project's."""
    _make_importable(path.parent)
    # Compiled from source, as a cached .pyc can miss an edit made within the same second.
    module = types.ModuleType(f"l2tlab_user_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    before = set(sys.modules)
    with running(path, "loading it", _LOADING_FACTOR):
        exec(compile(source, path, "exec"), module.__dict__)
    for name in sys.modules.keys() - before:
        if (file := getattr(sys.modules[name], "__file__", None)) and is_users(Path(file)):
            _neighbours.add(name)
    return module


def _make_importable(folder: Path) -> None:
    """Put a folder on `sys.path`, after the libraries and before the user's other folders."""
    for name in _neighbours:
        top = name.partition(".")[0]
        if (folder / f"{top}.py").is_file() or (folder / top / "__init__.py").is_file():
            sys.modules.pop(name, None)  # the loaded module may have come from another folder
    own = list(dict.fromkeys([str(folder), str(Path.cwd()), *users_folders]))
    sys.path[:] = [path for path in sys.path if path not in own] + own
    users_folders[:] = own
    importlib.invalidate_caches()


def load_entry_point(point: EntryPoint) -> tuple[Any, Path]:
    """Load a plugin's function, and give it with the file of the module that offers it."""
    with running(Path(point.module), "loading it", _LOADING_FACTOR):
        function = point.load()
    package = sys.modules[point.module.partition(".")[0]]
    _plugins.update(map(Path, getattr(package, "__path__", None) or [str(package.__file__)]))
    return function, Path(str(sys.modules[point.module].__file__))


class _TooSlow(BaseException):
    """This is no `Exception`, so that a user's `except Exception` cannot swallow it."""


def _too_slow(*_: object) -> None:
    raise _TooSlow


@contextlib.contextmanager
def running(source: Path, what: str, patience: float = 1) -> Iterator[None]:
    """Run a user's code from `source` under a time limit, and name the line where it fails."""
    global _is_running
    seconds = patience * float(os.environ.get("L2TLAB_CALL_SECONDS", _CALL_SECONDS))
    is_timed = threading.current_thread() is threading.main_thread()  # signals reach no other
    if is_timed:
        handler = signal.signal(signal.SIGALRM, _too_slow)
        signal.setitimer(signal.ITIMER_REAL, seconds)
    # No .pyc is written for the modules that it imports, as one could miss a quick edit.
    was_uncached, sys.dont_write_bytecode, _is_running = sys.dont_write_bytecode, True, True
    try:
        yield
    except Skip:
        raise
    except _TooSlow as error:
        raise UserError(
            f"{_place(source, error)}: {what} was still at this line after {seconds:g} seconds. "
            "If it does need so long, set L2TLAB_CALL_SECONDS to a higher limit."
        ) from None
    except (Exception, SystemExit) as error:
        problem = f"{type(error).__name__}: {error}"
        raise UserError(f"{_place(source, error)}: {problem} (in {what})") from error
    finally:
        sys.dont_write_bytecode, _is_running = was_uncached, False
        if is_timed:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)


def _place(source: Path, error: BaseException) -> str:
    """The file and line of the innermost frame that is in the user's own code."""
    places = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((str(error.filename), error.lineno))
    for file, line in reversed(places):
        if file == str(source) or (not file.startswith("<") and is_users(Path(file))):
            return f"{file}, line {line}"
    return str(source)


@functools.cache
def watch_files() -> None:
    """From now on, note the files that users' code reads, and the modules that it loads."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if not _is_running or event not in _EVENTS:
            return
        name = getattr(arguments[0], "co_filename", arguments[0])
        if isinstance(name, str | bytes | os.PathLike):
            path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100
            if event.startswith("os."):
                is_import = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
                _listed.update([] if is_import else [path])
                return
            is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            _opened[path] = _opened.get(path, True) and not is_written

    sys.addaudithook(note)


def files_read() -> set[Path]:
    """The files that users' code has read, except those that it also wrote, such as a log."""
    paths = (Path(path) for path, is_input in _opened.items() if is_input)
    found = {p.resolve() for p in paths if p.suffix != ".pyc" and p.is_file() and is_users(p)}
    return {path for path in found if not any(map(path.is_relative_to, caches))}


def places_searched() -> set[Path]:
    """The folders that users' code has listed, and the files that it failed to find."""
    absent = (path for path, is_input in _opened.items() if is_input and not Path(path).exists())
    paths = (Path(path) for path in [*_listed, *absent])
    return {path.resolve() for path in paths if path.suffix != ".pyc" and is_users(path)}


def forget_files() -> None:
    _opened.clear()
    _listed.clear()
