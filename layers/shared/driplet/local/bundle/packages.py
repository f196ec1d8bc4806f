"""Resolves the layer's and the bot's packages as one set, and installs each where it belongs."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from driplet.local.bundle.files import BuildFailed, compile_all

_LAYER_LIST = "layers/shared/requirements.txt"
_BOT_LIST = "functions/requirements.txt"
_NOT_DEPLOYED = ("cli", "local", "project", "testing")
_OWN_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# Lambda runs Amazon Linux 2023, which has glibc 2.34.
_PLATFORMS = {"arm64": "aarch64-manylinux_2_34", "x86_64": "x86_64-manylinux_2_34"}
# Just after a release, one of an index's servers may list a version that the next does not know.
_TRIES_WITH_PINS = 6


@dataclass(frozen=True)
class Target:
    python: str = _OWN_PYTHON
    # None for this machine.
    platform: str | None = None

    @classmethod
    def of_template(cls, root: Path) -> Target:
        text = (root / "template.yaml").read_text("utf-8")
        python = re.search(r"(?m)^ +Runtime: \W*python(3\.\d+)", text)
        architecture = re.search(r"(?m)^ +Architectures:\W*(arm64|x86_64)", text)
        if not (python and architecture):
            raise BuildFailed("template.yaml must have `Runtime` and `Architectures` in Globals")
        return cls(python[1], _PLATFORMS[architecture[1]])

    @property
    def can_compile(self) -> bool:
        return self.python == _OWN_PYTHON

    def __str__(self) -> str:
        return f"Python {self.python} on {self.platform or 'this machine'}"


class Packages:
    """Two folders, `layer` and `bot`. They are used again for as long as the versions stay."""

    def __init__(self, root: Path, target: Target) -> None:
        self._root, self._target = root, target
        self._home = root / ".aws-sam" / f"packages-{target.platform or 'native'}"
        self.layer, self.bot = self._home / "layer", self._home / "bot"

    def install(self) -> None:
        subprocess.run(["make", "-s", ".venv/bin/uv"], cwd=self._root, check=True)
        pins = self._resolve(_LAYER_LIST, _BOT_LIST)
        layer_pins = self._resolve(_LAYER_LIST, "--constraints", "-", given=pins)
        driplet = dict(_deployed_files(resources.files("driplet"), Path("driplet")))
        contents = (str(self._target), _OWN_PYTHON, pins, layer_pins, sorted(driplet.items()))
        digest, stamp = hashlib.sha256(repr(contents).encode()).hexdigest(), self._home / "stamp"
        if stamp.exists() and stamp.read_text() == digest:
            return
        shutil.rmtree(self._home, ignore_errors=True)
        self._fetch(layer_pins, self.layer)
        self._fetch([pin for pin in pins if pin.startswith("-") or pin not in layer_pins], self.bot)
        # httpx loads its command line, and with it click, at every start unless it is missing.
        (self.layer / "httpx/_main.py").unlink(missing_ok=True)
        for name, content in driplet.items():
            (self.layer / name).parent.mkdir(parents=True, exist_ok=True)
            (self.layer / name).write_bytes(content)
        if self._target.can_compile:
            # Some packages hold a file that is not valid Python, and never import it.
            compile_all(self.layer, "/opt/python", checked=False)
            compile_all(self.bot, "/var/task", checked=False)
        stamp.write_text(digest)

    def _resolve(self, *arguments: str, given: list[str] | None = None) -> list[str]:
        plain = ("--no-header", "--no-annotate", "--no-emit-package", "driplet")
        sources = ("--emit-index-url", "--emit-find-links")
        return self._uv("compile", *arguments, *plain, *sources, given=given or []).splitlines()

    def _fetch(self, pins: list[str], folder: Path) -> None:
        folder.mkdir(parents=True)
        options = ("--no-deps", "--link-mode", "copy", "--target", str(folder))
        self._uv("install", "-r", "-", *options, given=pins)
        shutil.rmtree(folder / "bin", ignore_errors=True)

    def _uv(self, *arguments: str, given: list[str]) -> str:
        command = [".venv/bin/uv", "pip", *arguments, "--quiet", "--python", sys.executable]
        command += ["--only-binary", ":all:", "--no-binary", "driplet"]
        if platform := self._target.platform:
            command += ["--python-version", self._target.python, "--python-platform", platform]
        for _ in range(_TRIES_WITH_PINS if given else 1):
            done = subprocess.run(
                command,
                cwd=self._root,
                env=os.environ | {"NO_COLOR": "1"},
                input="\n".join(given),
                capture_output=True,
                encoding="utf-8",
            )
            if not done.returncode:
                return done.stdout
            command += ["--refresh"] * ("--refresh" not in command)
        raise BuildFailed(
            f"{_BOT_LIST} and Driplet's own packages cannot be installed together for "
            f"{self._target}:\n{done.stderr.rstrip()}"
        )


def _deployed_files(folder: Traversable, at: Path) -> Iterator[tuple[Path, bytes]]:
    for entry in folder.iterdir():
        is_local = len(at.parts) == 1 and entry.name in _NOT_DEPLOYED
        if is_local or entry.name == "__pycache__" or entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _deployed_files(entry, at / entry.name)
        else:
            yield at / entry.name, entry.read_bytes()
