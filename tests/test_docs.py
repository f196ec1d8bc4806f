"""Runs each page's `python` blocks, and checks the output of its `pycon` blocks."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    "docs/streaming.md",
    "docs/testing.md",
    "docs/ai.md",
    "docs/reliability.md",
    "docs/memory.md",
    "docs/messages.md",
    "docs/buttons.md",
    "docs/files.md",
    "docs/outreach.md",
    "docs/handover.md",
]


async def run(source, mode, names):
    outcome = eval(compile(source, "<docs>", mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(outcome):
        await outcome


@pytest.mark.looptime
@pytest.mark.parametrize("page", PAGES)
async def test_the_examples_work(page, capsys):
    text, names = (ROOT / page).read_text(encoding="utf-8"), {"__name__": "example"}
    blocks = re.findall(r"^```(python|pycon)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    for language, source in blocks:
        if language == "python":
            await run(source, "exec", names)
        for example in doctest.DocTestParser().get_examples(source):
            await run(example.source, "single", names)
            assert capsys.readouterr().out == example.want.replace("<BLANKLINE>", "")


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
