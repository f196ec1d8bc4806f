"""Imports the author's bot as Python would on Lambda, and imports it afresh after a change."""

import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import ModuleType

# `--app` may name a file in any folder, however large.
_MOST_FILES = 2000
# The folders that bots were loaded from.
_homes: set[Path] = set()


def entry_file(path: Path) -> Path:
    """bot.py may be the package bot/ instead. If there are both, Python takes the package."""
    package = path.with_suffix("") / "__init__.py"
    return package if package.is_file() else path


def new_module(file: Path) -> ModuleType:
    """Empty, and under its own name, so that `from bot import bot` finds the one being loaded."""
    home, name = _home(file), _importable(file).stem
    if name in (*sys.stdlib_module_names, "driplet"):
        raise ImportError(f"{file.name} would hide the module {name}; rename it")
    _forget_modules()
    _homes.add(home)
    sys.path[:] = [str(home), *(entry for entry in sys.path if entry != str(home))]
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None:
        raise ImportError(f"{file.name} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    return module


def file_versions(file: Path) -> dict[Path, tuple[int, int]]:
    """Of everything beside and below the bot, as a prompt or a table may be read at import too."""
    return dict(islice(_versions_in(_home(file)), _MOST_FILES))


def drop_bytecode(file: Path) -> None:
    """Python checks bytecode against whole seconds, and would miss a quick edit."""
    if file.suffix == ".py":
        with suppress(OSError):  # There is none, or the folder is read-only and cannot change.
            os.unlink(importlib.util.cache_from_source(str(file)))


def _importable(file: Path) -> Path:
    return file.parent if file.name == "__init__.py" else file


def _home(file: Path) -> Path:
    return _importable(file).parent.resolve()


def _forget_modules() -> None:
    """Those of earlier loads hold the old code, and gave their handlers to the old Bot."""
    homes = tuple(f"{home}{os.sep}" for home in _homes)
    for name, module in list(sys.modules.items()) if homes else ():
        top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        if top == "driplet" or not isinstance(file, str) or not file.startswith(homes):
            continue
        if file.startswith(tuple(home + top + end for home in homes for end in (os.sep, ".py"))):
            del sys.modules[name]
    importlib.invalidate_caches()


def _versions_in(home: Path) -> Iterator[tuple[Path, tuple[int, int]]]:
    for folder, below, files in os.walk(home):
        if "pyvenv.cfg" in files and Path(folder) != home:
            below[:] = files[:] = []
        below[:] = sorted(filter(_is_authored, below))
        for path in (Path(folder, name) for name in sorted(filter(_is_authored, files))):
            try:
                stat = path.stat()
            except OSError:  # An editor's scratch file, gone already.
                continue
            # An editor empties a file and fills it within one tick of the file system's clock.
            yield path, (stat.st_mtime_ns, stat.st_size)


def _is_authored(name: str) -> bool:
    is_output = name in ("__pycache__", "node_modules") or name.endswith((".log", "~"))
    return not (is_output or name.startswith("."))
