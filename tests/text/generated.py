"""Random, well-formed Markdown, written in the many ways that CommonMark allows."""

import random
from textwrap import indent

WORDS = ["chain", "Oil", "spoke", "café", "ремонт", "3.5", "1,200", "10:30", "rim,", "(new)", "50%"]
ESCAPED = [r"\*", r"\_", r"\#", r"\<", r"1\.", "&amp;", "&lt;", "&copy;", "&#8364;", "&#x2a;"]
CODE = ["# set up", "- name: x", "y = a *b* c", "> 1", "&amp; <b>", r"\* $x^2$", "[a]: /b", "==="]


class Author:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._definitions = []

    def document(self):
        body = self._blocks(0)
        parts = [body, "\n".join(self._definitions)]
        return "\n\n".join(parts[:: self._pick(1, -1)]).strip("\n")

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _some(self, make, most=3):
        return [make() for _ in range(self._random.randint(1, most))]

    def _blocks(self, depth):
        leaves = [self._paragraph, self._heading, self._fenced, self._indented, lambda: "***"]
        nested = [lambda: self._quote(depth + 1), lambda: self._list(depth + 1)] * (depth < 2)
        # Prose parts the blocks, as two lists or two indented blocks would otherwise be one.
        pairs = self._some(lambda: [self._paragraph(), self._pick(*leaves, *nested * 2)()], 2)
        return "\n\n".join(block for pair in pairs for block in pair)

    def _quote(self, depth):
        return indent(self._blocks(depth), "> ", lambda line: True)

    def _list(self, depth):
        marker = self._pick("- ", "* ", "+ ", "1. ", "12) ", "-   ")
        items = self._some(lambda: self._pick(self._paragraph, lambda: self._blocks(depth))(), 2)
        return "\n".join(marker + indent(item, " " * len(marker)).lstrip() for item in items)

    def _paragraph(self):
        lines = self._some(lambda: f"Fit {self._inline('*_~[')} now", 2)
        return self._pick("\n", "  \n", "\\\n").join(lines)

    def _heading(self):
        hashes = "#" * self._random.randint(1, 6)
        text = f"Step *{self._pick(*WORDS)}* `{self._pick(*CODE)}`"
        return self._pick(
            f"{hashes} {text}", f"{hashes} {text} {hashes}", f"{text}\n====", f"{text}\n---"
        )

    def _code(self):
        lines = self._some(lambda: self._pick("", "", "  ", "\n") + self._pick(*CODE))
        return "\n".join(["start", *lines])

    def _fenced(self):
        fence = self._pick("```", "````", "~~~")
        return f"{fence}{self._pick('', 'sh')}\n{self._code()}\n{fence}"

    def _indented(self):
        return indent(self._code(), "    ")

    def _inline(self, allowed):
        def part():
            kind = self._pick("word", "word", "escape", "code", *allowed)
            if kind == "word":
                return self._pick(*WORDS)
            if kind == "escape":
                return self._pick(*ESCAPED)
            if kind == "code":
                return f"`{self._pick(*CODE)}`"
            rest = allowed.replace(kind, "")
            return self._link(rest) if kind == "[" else self._styled(kind, rest)

        return " ".join(self._some(part, 2))

    def _styled(self, mark, allowed):
        run = "~~" if mark == "~" else mark * self._random.randint(1, 3)
        return f"{run}very {self._inline(allowed)} well{run}"

    def _link(self, allowed):
        address = f"https://example.org/{self._pick('a_b', 'x(y)', '?a=1&b=2', '_c_')}"
        label, name = f"the {self._inline(allowed)}", f"Guide {len(self._definitions)}"
        form = self._pick("inline", "bracketed", "bare", "full", "collapsed")
        if form in ("inline", "bracketed"):
            return f"[{label}]({address})" if form == "inline" else f"[{label}]( <{address}> )"
        if form == "bare":
            return f"<{address}>"
        self._definitions.append(f"[{name.upper()}]:{self._pick(' ', chr(10))}{address}")
        return f"[{label}][{name}]" if form == "full" else f"[{name}][]"
