"""`driplet init` and `driplet upgrade`."""

import hashlib
import tomllib
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from driplet.cli import upgrade
from driplet.cli.app import app
from driplet.cli.scaffold import PIN, project_name, write_files
from driplet.cli.wheel import Wheel, files_in
from driplet.local.project import read_template

WHEEL = Wheel.installed()
PERMISSION = """\
          - Effect: Allow
            Action: [s3:GetObject]
            Resource: ["arn:aws:s3:::manuals/*"]
"""
BEFORE_IT = "          # An inference profile passes"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    (tmp_path / "Bike Shop").mkdir()
    monkeypatch.chdir(tmp_path / "Bike Shop")


def run(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return result.exit_code, result.output


def everything():
    return files_in(Path(), "**/*")


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


def install(monkeypatch, version, old="", new=""):
    """Another version of Driplet, whose template differs."""
    name = "driplet/project/template.yaml"
    files = WHEEL.files | {name: WHEEL.files[name].replace(old.encode(), new.encode(), 1)}
    monkeypatch.setattr(Wheel, "installed", lambda: replace(WHEEL, version=version, files=files))


def test_a_new_project_is_small_and_under_its_owners_name():
    assert run("init", ".")[0] == 0
    files = everything()
    wheel = files.pop(f"layers/shared/{WHEEL.name}")
    assert sum(data.count(b"\n") for name, data in files.items() if name.endswith(".py")) < 250
    assert not {"LICENSE", "CONTRIBUTING.md"} & files.keys()
    assert files["README.md"].startswith(b"# bike-shop\n")
    assert tomllib.loads(files["pyproject.toml"].decode())["project"]["name"] == "bike-shop"
    assert b'stack_name = "bike-shop"' in files["samconfig.toml"]
    assert b"chaos" not in files["Makefile"]
    assert (
        read_template(Path())["Resources"]["StateMachine"]["Properties"]["DefinitionUri"] in files
    )
    assert Path(files[PIN].split()[-1].decode().removesuffix("[aws]")).read_bytes() == wheel


def test_init_overwrites_nothing():
    Path("notes.txt").write_text("mine")
    assert run("init", ".")[0] == run("init", "notes.txt")[0] == 1
    assert everything() == {"notes.txt": b"mine"}


@pytest.mark.parametrize(
    ("folder", "name"),
    [("Café_Bot 2", "cafe-bot-2"), ("24h", "bot-24h"), ("机器人", "bot"), ("a" * 99, "a" * 40)],
)
def test_any_folder_gives_a_name_that_a_stack_can_have(folder, name):
    assert project_name(Path(folder)) == name


def test_an_upgrade_keeps_the_owners_changes_and_brings_driplets(monkeypatch):
    run("init", ".")
    edit("template.yaml", BEFORE_IT, PERMISSION + BEFORE_IT)
    # As an editor on Windows saves it.
    Path("template.yaml").write_text(Path("template.yaml").read_text(), "utf-8-sig", newline="\r\n")
    edit(PIN, "[aws]\n", "[aws]\nsix\n")
    write_files(Path(), {"functions/bot.py": b"mine", "README.md": b"mine"})
    Path("events/slack.json").unlink()
    before = everything()
    assert run("upgrade") == (0, f"The project has Driplet {WHEEL.version}.\n")
    assert everything() == before

    install(monkeypatch, "9.0", "MemorySize: 1769", "MemorySize: 2000")
    assert run("upgrade")[0] == 0
    after = everything()
    assert {name for name in before | after if before.get(name) != after.get(name)} == {
        "template.yaml",
        PIN,
        f"layers/shared/{WHEEL.name}",
        "layers/shared/driplet-9.0-py3-none-any.whl",
    }
    assert PERMISSION.encode() in after["template.yaml"]
    assert b"MemorySize: 2000" in after["template.yaml"]
    assert after[PIN].endswith(b".\n./layers/shared/driplet-9.0-py3-none-any.whl[aws]\nsix\n")

    install(monkeypatch, "8.0")
    assert "newer than 8.0" in run("upgrade")[1]
    assert everything() == after


def test_permissions_that_both_added_at_one_place_both_stay(monkeypatch):
    run("init", ".")
    edit("template.yaml", BEFORE_IT, PERMISSION + BEFORE_IT)
    ours = PERMISSION.replace("GetObject", "PutObject")
    install(monkeypatch, "9.0", BEFORE_IT, ours + BEFORE_IT)
    assert run("upgrade")[0] == 0
    assert PERMISSION + ours + BEFORE_IT in Path("template.yaml").read_text()


def test_a_line_that_both_changed_is_left_for_the_owner_to_choose(monkeypatch):
    run("init", ".")
    edit("template.yaml", "MemorySize: 1769", "MemorySize: 3000")
    install(monkeypatch, "9.0", "MemorySize: 1769", "MemorySize: 2000")
    code, output = run("upgrade")
    assert (code, "CONFLICT  template.yaml" in output) == (1, True)
    assert all(part in Path("template.yaml").read_text() for part in ("3000", "2000", "<<<<<<<"))


def test_a_project_of_the_first_release_loses_only_what_its_owner_never_touched(monkeypatch):
    with zipfile.ZipFile(upgrade._FIRST_RELEASE / "files.zip") as archive:
        archive.extractall()
    # Stand-ins for the rest of what it wrote, each with the checksum of the real file.
    listed = (upgrade._FIRST_RELEASE / "checksums.txt").read_text().splitlines()
    rest = {name: checksum for checksum, name in map(str.split, listed) if not Path(name).exists()}
    write_files(Path(), {name: checksum.encode() for name, checksum in rest.items()})
    monkeypatch.setattr(
        upgrade,
        "_checksum",
        lambda data: data.decode() if len(data) == 16 else hashlib.sha256(data).hexdigest()[:16],
    )
    patched = "layers/shared/driplet/channels/slack.py"
    mine = dict.fromkeys(
        ("functions/bot.py", "samconfig.toml", "LICENSE", "docs/menu.md", patched), b"mine"
    )
    write_files(Path(), mine)
    edit("template.yaml", BEFORE_IT, PERMISSION + BEFORE_IT)
    edit("Makefile", "test: ", "mine:\n\techo mine\n\ntest: ")

    code, output = run("upgrade")
    after = everything()
    assert f"kept      {patched}" in output
    assert mine.items() <= after.items()
    assert {name for name in after if name.startswith(("docs", "layers/shared/driplet/"))} == {
        "docs/menu.md",
        patched,
    }
    assert after["README.md"].startswith(b"# bike-shop\n")
    assert PERMISSION.encode() in after["template.yaml"]
    assert b"echo mine" in after["Makefile"]
    assert (
        read_template(Path())["Resources"]["StateMachine"]["Properties"]["DefinitionUri"] in after
    )
    assert code == 0


def test_upgrade_leaves_any_other_folder_alone():
    assert "`driplet init` wrote" in run("upgrade")[1]
    clone = dict.fromkeys((".ci/run", "hatch_build.py", "layers/shared/driplet/__init__.py"), b"")
    write_files(Path(), clone)
    assert "update it with git" in run("upgrade")[1]
    assert everything() == clone
