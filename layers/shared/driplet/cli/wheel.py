"""The installed Driplet as a wheel again. No package index has it, so a project carries its own."""

import base64
import hashlib
import io
import tomllib
import zipfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from driplet.local.project import PACKAGE, project_root

Files = dict[str, bytes]

_PROJECT = "driplet/project/"
_KIND = b"Wheel-Version: 1.0\nGenerator: driplet\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@dataclass(frozen=True)
class Wheel:
    version: str
    files: Files

    @classmethod
    def installed(cls) -> Wheel:
        files = {f"driplet/{name}": data for name, data in files_in(PACKAGE, "**/*").items()}
        root = project_root()  # In a checkout, the project is around the package, not in it.
        hatch = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"]
        for pattern in hatch["build"]["targets"]["wheel"]["hooks"]["custom"]["project"]:
            files |= {_PROJECT + name: data for name, data in files_in(root, pattern).items()}
        package = metadata.distribution("driplet")
        about = f"driplet-{package.version}.dist-info"
        for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
            files[f"{about}/{name}"] = (package.read_text(name) or "").encode()
        return cls(package.version, files | {f"{about}/WHEEL": _KIND})

    @classmethod
    def read(cls, path: Path) -> Wheel:
        with zipfile.ZipFile(path) as archive:
            names = (name for name in archive.namelist() if not name.endswith("/"))
            return cls(path.name.split("-")[1], {name: archive.read(name) for name in names})

    @property
    def name(self) -> str:
        return f"driplet-{self.version}-py3-none-any.whl"

    def under(self, folder: str = _PROJECT) -> Files:
        found = (name for name in self.files if name.startswith(folder))
        return {name.removeprefix(folder): self.files[name] for name in found}

    def packed(self) -> bytes:
        """The same files give the same bytes, so that git sees no change where there is none."""
        files, record = dict(sorted(self.files.items())), f"driplet-{self.version}.dist-info/RECORD"
        lines = (f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items())
        files[record] = f"{''.join(lines)}{record},,\n".encode()
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, data in files.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
        return packed.getvalue()


def files_in(folder: Path, pattern: str) -> Files:
    paths = {path.relative_to(folder): path for path in folder.glob(pattern) if path.is_file()}
    return {n.as_posix(): p.read_bytes() for n, p in paths.items() if "__pycache__" not in n.parts}


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
