"""Moves a bot's project to the installed Driplet, by a three-way merge of each shared file.

The base is what the project's own wheel would write. A project of the first release has no wheel,
but a copy of Driplet's source. For it, first_release/ has the files to merge from, and a checksum
of everything that was written.
"""

import hashlib
import re
import shutil
import subprocess
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from driplet.cli.problem import Problem
from driplet.cli.scaffold import LAYER, PIN, owners_files, project_name, shared_files, write_files
from driplet.cli.wheel import Files, Wheel

_FIRST_RELEASE = Path(__file__).with_name("first_release")
_SOURCE = f"{LAYER}/driplet"
_MOVED = {f"{LAYER}/state_machine.asl.json": f"{_SOURCE}/runtime/state_machine.asl.json"}
# One entry a line, so both sides' lines can stay.
_LISTS = (".gitignore", ".gitattributes", ".env.example")
# A conflict with nothing in its base: each side added lines at one place, so both stay.
_BOTH_ADDED = re.compile(
    rb"(?m)^<{7} yours\n((?:(?!\|{7} ).*\n)*)\|{7} before\n={7}\n((?:.*\n)*?)>{7} driplet\n"
)


@dataclass
class Changes:
    written: Files = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    # Both sides changed the same lines, which now have conflict markers.
    conflicts: list[str] = field(default_factory=list)
    # Driplet no longer uses these, but the owner had changed them.
    kept: list[str] = field(default_factory=list)


def upgrade_project(folder: Path, wheel: Wheel) -> Changes:
    """Nothing is written until every merge is worked out."""
    base, checksums = _origin(folder, wheel)
    new, changes = shared_files(wheel), Changes()
    for name, theirs in new.items():
        origin = name if name in checksums else _MOVED.get(name, name)
        mine = _read(folder / name) or _read(folder / origin)
        if mine is None:  # Unless the owner deleted it, it is new.
            merged = None if origin in checksums else theirs
        elif _checksum(mine) == checksums.get(origin):
            merged = theirs
        else:
            merged, is_clean = _merge(name, base.get(origin, b""), mine, theirs)
            changes.conflicts += [] if is_clean else [name]
        if merged is not None and merged != _read(folder / name):
            changes.written[name] = merged
    for name in sorted(checksums.keys() - new.keys()):
        if (mine := _read(folder / name)) is not None:
            is_spent = _checksum(mine) == checksums[name] or name in _MOVED.values()
            (changes.removed if is_spent else changes.kept).append(name)
    if not _wheels(folder):
        _start_own_files(folder, wheel, changes)
    carried, packed = folder / LAYER / wheel.name, wheel.packed()
    if not carried.exists() or carried.read_bytes() != packed:
        # Last, as it is the next merge's base.
        changes.written[f"{LAYER}/{wheel.name}"] = packed
    changes.removed += [f"{LAYER}/{old.name}" for old in _wheels(folder) if old != carried]
    _apply(folder, changes)
    return changes


def _origin(folder: Path, wheel: Wheel) -> tuple[Files, dict[str, str]]:
    """What Driplet last wrote here: the files to merge from, and every file's checksum."""
    if (folder / ".ci/run").exists() and (folder / "hatch_build.py").exists():
        raise Problem("this is a clone of Driplet itself; update it with git")
    if wheels := _wheels(folder):
        try:
            carried = Wheel.read(wheels[0])
        except zipfile.BadZipFile:
            raise Problem(f"{wheels[0]} is damaged; restore it from version control") from None
        if Version(carried.version) > Version(wheel.version):
            raise Problem(f"the project has Driplet {carried.version}, newer than {wheel.version}")
        base = shared_files(carried)
        return base, {name: _checksum(data) for name, data in base.items()}
    if not (folder / _SOURCE / "__init__.py").exists():
        raise Problem("run this in the folder that `driplet init` wrote")
    lines = (_FIRST_RELEASE / "checksums.txt").read_text().splitlines()
    with zipfile.ZipFile(_FIRST_RELEASE / "files.zip") as archive:
        base = {name: archive.read(name) for name in archive.namelist()}
    return base, {name: checksum for checksum, name in map(str.split, lines)}


def _start_own_files(folder: Path, wheel: Wheel, changes: Changes) -> None:
    """The first release wrote Driplet's README and pyproject.toml in place of the bot's."""
    for name, data in owners_files(wheel, project_name(folder)).items():
        if name in changes.removed:
            changes.removed.remove(name)
            changes.written[name] = data
        elif name == "tests/requirements.txt" and not (folder / name).exists():
            changes.written[name] = data


def _merge(name: str, base: bytes, mine: bytes, theirs: bytes) -> tuple[bytes, bool]:
    if theirs in (base, mine):
        return mine, True
    if name == PIN:
        added = [line for line in mine.splitlines() if line not in (base + theirs).splitlines()]
        return theirs + b"".join(line + b"\n" for line in added), True
    if not shutil.which("git"):
        raise Problem(f"git is needed to merge your changes to {name}; nothing was changed")
    with tempfile.TemporaryDirectory() as scratch:
        versions = {"yours": mine, "before": base, "driplet": theirs}
        write_files(Path(scratch), versions)
        options = ["--stdout", "--union" if name in _LISTS else "--diff3"]
        done = subprocess.run(
            ["git", "merge-file", *options, *versions], cwd=scratch, capture_output=True
        )
    if done.returncode > 127:  # Up to that, it is the number of conflicts.
        raise Problem(f"cannot merge {name}: {done.stderr.decode().strip()}; nothing was changed")
    merged, settled = _BOTH_ADDED.subn(rb"\1\2", done.stdout)
    return merged, settled == done.returncode


def _apply(folder: Path, changes: Changes) -> None:
    write_files(folder, changes.written)
    for name in changes.removed:
        (folder / name).unlink()
    emptied = {parent for name in changes.removed for parent in Path(name).parents[:-1]}
    for path in sorted((folder / name for name in emptied), reverse=True):
        if all(entry.name == "__pycache__" for entry in path.iterdir()):
            shutil.rmtree(path)


def _wheels(folder: Path) -> list[Path]:
    return sorted((folder / LAYER).glob("driplet-*.whl"))


def _read(path: Path) -> bytes | None:
    """Without what an editor or a checkout on Windows may have added."""
    if not path.is_file():
        return None
    return path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
