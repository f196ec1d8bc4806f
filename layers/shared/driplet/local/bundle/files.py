"""A function's files, as Lambda needs them: readable, compiled and within its size limit."""

import compileall
import re
import shutil
import sys
from collections import Counter
from pathlib import Path
from py_compile import PycInvalidationMode

# For a function and its layers together, unzipped.
LAMBDA_BYTES = 262_144_000
# Room for Lambda Web Adapter's layer.
_SPARE_BYTES = 8_000_000


class BuildFailed(Exception):
    pass


def compile_all(folder: Path, deployed_at: str, *, checked: bool) -> bool:
    """Lambda's disk is read-only, so without bytecode every cold start compiles every import.

    It is tied to its source by a hash, because a zip file does not keep exact times.
    """
    modes = PycInvalidationMode
    mode = modes.CHECKED_HASH if checked else modes.UNCHECKED_HASH
    quiet = 1 if checked else 2
    return bool(
        compileall.compile_dir(
            folder, ddir=deployed_at, quiet=quiet, workers=0, invalidation_mode=mode
        )
    )


def open_to_lambda(folder: Path) -> None:
    """Lambda runs as another user, and a checkout may have any umask or line ends."""
    for path in folder.rglob("*"):
        if is_script := path.suffix == ".sh" and path.is_file():
            path.chmod(0o755)
            path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
        runs = is_script or path.is_dir() or path.stat().st_mode & 0o100
        path.chmod(0o755 if runs else 0o644)


def require_no_shadows(own: Path, *packages: Path) -> None:
    """A function's own folder comes first on Lambda's path, even for Python's own imports."""
    taken = {*sys.stdlib_module_names, *(name for home in packages for name in _modules(home))}
    if hidden := sorted(taken & _modules(own)):
        raise BuildFailed(
            f"on Lambda, {own.name}/ would hide the module {', '.join(hidden)}; rename yours"
        )


def imported_by(own: Path) -> set[str]:
    sources = b"\n".join(path.read_bytes() for path in own.rglob("*.py"))
    return {name.decode() for name in re.findall(rb"(?m)^[ \t]*(?:from|import) +(\w+)", sources)}


def fit(
    function: Path, layer: Path, imported: set[str], limit: int = LAMBDA_BYTES - _SPARE_BYTES
) -> list[str]:
    """Drops packages' bytecode until the function fits, and returns their names.

    The largest go first, and last of all those that are sure to be `imported`.
    """
    sizes, bytecode = _sizes(function, "*"), _sizes(function, "__pycache__/*")
    excess = sizes.total() + _sizes(layer, "*").total() - limit
    if excess > bytecode.total():
        largest = (f"{top} {size / 1e6:.0f} MB" for top, size in (sizes - bytecode).most_common(5))
        needed = limit + excess - bytecode.total()
        raise BuildFailed(
            f"the bot and the layer come to {needed / 1e6:.0f} MB, and Lambda has room for "
            f"{limit / 1e6:.0f}. The largest are: {', '.join(largest)}. "
            "Take something out of functions/requirements.txt, or use a package's slim edition"
        )
    dropped = []
    for name, size in sorted(bytecode.most_common(), key=lambda entry: entry[0] in imported):
        if excess > 0:
            caches = [function / name] if name == "__pycache__" else []
            for cache in caches or list((function / name).rglob("__pycache__")):
                shutil.rmtree(cache)
            dropped.append(name)
            excess -= size
    return dropped


def _sizes(folder: Path, pattern: str) -> Counter[str]:
    sizes = Counter[str]()
    for path in folder.rglob(pattern):
        if path.is_file():
            sizes[path.relative_to(folder).parts[0]] += path.stat().st_size
    return sizes


def _modules(folder: Path) -> set[str]:
    packages = {path.parent.name for path in folder.glob("*/__init__.py")}
    return packages | {path.stem for path in folder.glob("*.py")}
