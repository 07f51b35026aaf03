"""Loading the user's own Python files, named from YAML as `file.py` or `file.py:name`."""

import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from windtunnel.core.errors import SetupError, describe, suggestion

_loaded: ContextVar[dict[Path, ModuleType]] = ContextVar("user_files", default={})  # noqa: B039 (a server's own)
_folders: set[Path] = set()
"""Where such files find the user's other modules."""
_callers: set[str] = set()
"""The modules that were there before any such file ran. They are the caller's, which a run leaves alone."""


@contextmanager
def reloading() -> Iterator[None]:
    """Within the block each file is run anew, so that it has its latest edits and none of an earlier run's state."""
    _forget_neighbours()
    token = _loaded.set({})
    try:
        yield
    finally:
        _loaded.reset(token)
        _forget_neighbours()


def _forget_neighbours() -> None:
    """Unload the user's modules that those files imported, be it as they loaded or later, inside a function."""
    for name in [name for name in sys.modules.keys() - _callers if _is_users(name)] if _folders else ():
        del sys.modules[name]
    _folders.clear()
    _callers.clear()


def _run(path: Path) -> ModuleType:
    if not path.is_file():
        raise SetupError(f"There is no Python file at {path}.")
    module = ModuleType(f"_windtunnel_user_{hashlib.sha256(bytes(path)).hexdigest()[:8]}_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    # Last, so that it can import its neighbours and the project's packages, and they can't shadow anything.
    folders = [path.parent, Path.cwd()]
    sys.path += [each for each in dict.fromkeys(map(str, folders)) if each not in sys.path]
    if not _folders:
        _callers.update(sys.modules)
    _folders.update(folders)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise SetupError(f"{where}: {describe(error)}") from error
    return module


def _is_users(name: str) -> bool:
    """Whether the module was found in one of the folders itself, and not in an environment that lies within."""
    top = name.partition(".")[0]
    found = getattr(sys.modules.get(top), "__spec__", None)
    places = (found.submodule_search_locations or [found.origin or ""]) if found else []
    return top != "windtunnel" and any(Path(place).parent in _folders for place in places)


def path_of(reference: str) -> Path:
    return Path(reference.rpartition(":")[0] if ".py:" in reference else reference)


def load(reference: str, default_name: str) -> Any:
    path, name = path_of(reference), reference.rpartition(":")[2] if ".py:" in reference else default_name
    modules = _loaded.get()
    names = vars(modules.get(path) or modules.setdefault(path, _run(path)))
    if name not in names:
        raise SetupError(f"{path} defines no '{name}'. {suggestion(name, (n for n in names if n[0] != '_'))}")
    return names[name]
