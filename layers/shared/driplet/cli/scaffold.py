"""The files of a bot's own project."""

import re
import unicodedata
from pathlib import Path

from driplet.cli.wheel import Files, Wheel

LAYER = "layers/shared"
PIN = f"{LAYER}/requirements.txt"
# Driplet's own repository has these, and a bot's project does not.
_LEFT_OUT = ("docs/", "examples/", "pyproject.toml")
_OWN_TARGETS = b"\n# For work on Driplet itself."
_SOURCE_OF_DEFINITION = f"{LAYER}/driplet/runtime/state_machine.asl.json"
_DEFINITION = f"{LAYER}/state_machine.asl.json"
_SAMPLES = ("functions/bot.py", "functions/requirements.txt", "tests/test_bot.py", "samconfig.toml")
# With its suffixes, it names a layer and alarms.
_NAME_CHARS = 40


def project_name(folder: Path) -> str:
    """It is also the stack's name, which takes only ASCII letters, digits and hyphens."""
    plain = unicodedata.normalize("NFKD", folder.resolve().name).encode("ascii", "ignore").decode()
    name = "-".join(re.findall("[a-z0-9]+", plain.lower()))
    return (name if name[:1].isalpha() else f"bot-{name}")[:_NAME_CHARS].rstrip("-")


def owners_files(wheel: Wheel, name: str) -> Files:
    """Written once. From then on they are the owner's alone."""
    project, named = wheel.under(), wheel.under("driplet/cli/starter/")
    files = {path: data.replace(b"$name", name.encode()) for path, data in named.items()}
    files |= {path: project[path] for path in _SAMPLES}
    files["samconfig.toml"] = re.sub(
        rb"(?m)^stack_name = .*", f'stack_name = "{name}"'.encode(), files["samconfig.toml"]
    )
    return files


def shared_files(wheel: Wheel) -> Files:
    """The owner may change these, and `driplet upgrade` brings Driplet's changes into them."""
    files = {
        path: data
        for path, data in wheel.under().items()
        if not path.startswith((*_LEFT_OUT, *_SAMPLES))
    }
    files["Makefile"] = files["Makefile"].partition(_OWN_TARGETS)[0]
    files[_DEFINITION] = files.pop(_SOURCE_OF_DEFINITION)
    files["template.yaml"] = files["template.yaml"].replace(
        _SOURCE_OF_DEFINITION.encode(), _DEFINITION.encode()
    )
    files[PIN] = f"# `driplet upgrade` changes this.\n./{LAYER}/{wheel.name}[aws]\n".encode()
    return files


def write_files(folder: Path, files: Files) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def write_project(folder: Path) -> None:
    wheel = Wheel.installed()
    files = owners_files(wheel, project_name(folder)) | shared_files(wheel)
    write_files(folder, files | {f"{LAYER}/{wheel.name}": wheel.packed()})
