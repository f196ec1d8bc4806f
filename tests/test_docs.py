"""Runs every page's `python` blocks, checks its `pycon` blocks' output, and follows its links.

A page's blocks share their names. One that begins with a path, such as `# functions/bot.py`, is
added to that file instead; the files are then imported, and their tests run.
"""

import ast
import doctest
import importlib
import inspect
import re
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest

from driplet import Bot
from driplet.cli.wheel import Wheel

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])
PATH = re.compile(r"# ((?:functions|tests)/\w+\.py)")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page):
    return re.findall(r"^```(python|pycon)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def packages_of(page):
    """What its blocks import, besides Python's own modules, Driplet and each other."""
    code = "\n".join(source for _, source in blocks_of(page))
    imported = set(re.findall(r"^(?:>>> )?(?:from|import) (\w+)", code, re.M))
    own = {Path(path).stem for path in PATH.findall(code)}
    return imported - own - sys.stdlib_module_names - {"driplet", "pytest"}


def skip_if_run_elsewhere(page):
    """What this environment lacks must be in the other one, so that no page is skipped in both."""
    missing = {package for package in packages_of(page) if not find_spec(package)}
    if missing and not find_spec("langgraph"):
        pytest.skip("`make test-frameworks` runs this")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for_tests = {re.match(r"[\w-]+", each)[0] for each in project["optional-dependencies"]["test"]}
    if missing and missing <= for_tests:
        pytest.skip("`make test-slow` runs this")


async def run(source, mode, names):
    outcome = eval(compile(source, "<docs>", mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(outcome):
        await outcome


async def run_files(files, folder, monkeypatch):
    for path, source in files.items():
        (folder / Path(path).name).write_text(source, "utf-8")
    monkeypatch.syspath_prepend(folder)
    modules = [Path(path).stem for path in files]
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)  # So that it is restored, or removed.
        del sys.modules[module]
    for module in map(importlib.import_module, modules):
        for name, test in vars(module).items():
            if name.startswith("test_") and inspect.isawaitable(outcome := test()):
                await outcome


@pytest.mark.looptime
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=name_of(page), marks=[pytest.mark.slow] * bool(packages_of(page)))
        for page in PAGES
        if blocks_of(page)
    ],
)
async def test_the_examples_work(page, capsys, monkeypatch, tmp_path):
    skip_if_run_elsewhere(page)
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "1:token")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    names, files = {"__name__": "example"}, {}
    for language, source in blocks_of(page):
        if path := PATH.match(source):
            files[path[1]] = files.get(path[1], "") + source
        elif language == "python":
            if "@bot.message" in source:  # A bot has only one, so this replaces any earlier one.
                names["bot"] = Bot()
            await run(source, "exec", names)
        for example in doctest.DocTestParser().get_examples(source):
            await run(example.source, "single", names)
            assert capsys.readouterr().out == example.want.replace("<BLANKLINE>", "")
    await run_files(files, tmp_path, monkeypatch)


def links_of(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    found = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_block_is_missed_and_links_lead_somewhere(page):
    assert len(re.findall(r"(?mi)^\s*(?:```+|~~~+) ?py", page.read_text("utf-8"))) == len(
        blocks_of(page)
    )
    for target, anchor in links_of(page):
        assert target.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_wheels_pages_link_only_to_what_the_wheel_has():
    shipped = set(Wheel.installed().under())
    links = [link for page in PAGES if name_of(page) in shipped for link, _ in links_of(page)]
    assert links and set(map(name_of, links)) - shipped == set()


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {target for target, _ in links_of(ROOT / "README.md")}
