"""LaTeX as plain Unicode, where that says exactly the same.

pylatexenc supplies the symbols. Its converter is not used, because it drops what it does not know.
"""

import re
from functools import cache
from unicodedata import category, lookup, normalize

_TOKEN = re.compile(r"\\[A-Za-z]+|\\?.", re.S)
_SCRIPTS = {
    "^": dict(
        zip(
            "0123456789+-−=()abcdefghijklmnoprstuvwxyzT∘′",
            "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᵀ°′",
            strict=True,
        )
    ),
    "_": dict(
        zip("0123456789+-−=()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True)
    ),
}
_FRACTIONS = {normalize("NFKD", char).replace("⁄", "/"): char for char in "½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"}
# What pylatexenc lacks, or gives in a form that does not suit a chat.
_SYMBOLS = {
    "ne": "≠",
    "lt": "<",
    "gt": ">",
    "gets": "←",
    "implies": "⇒",
    "iff": "⇔",
    "neg": "¬",
    "land": "∧",
    "lor": "∨",
    "degree": "°",
    "checkmark": "✓",
    "triangle": "△",
    "prime": "′",
    "mid": "|",
    "colon": ":",
    "bmod": "mod",
    "displaystyle": "",
    "!": "",
    **dict.fromkeys((",", ";", ":", " ", "quad", "qquad"), " "),
    **{char: char for char in "%$&#_{}"},
}
_FUNCTION = re.compile(r"(?:arc)?(?:sin|cos|tan|cot)h?|sec|csc|log|ln|exp|min|max|lim|gcd|det")
_WORDS = frozenset({"text", "textrm", "textbf", "textit", "mathrm", "operatorname"})
_WRAPPERS = frozenset({"mathbf", "mathit", "boldsymbol", "boxed"})
_ONE_TERM = re.compile(r"√?(?:[0-9]+(?:\.[0-9]+)?|[^\W\d_])[⁰¹²³⁴-⁹ⁿ₀-₉]*|\([^()]*\)")
_DEEPEST = 8


class _NoPlainForm(Exception):
    pass


def plain_form(latex: str) -> str:
    """The formula in Unicode, or "" if any part of it has no such form."""
    try:
        return re.sub(r"\s+", " ", _Reader(latex, 0).read()).strip()
    except _NoPlainForm:
        return ""


def scripted(text: str, mark: str) -> str:
    """The text raised (`^`) or lowered (`_`), or "" if a character cannot be."""
    forms = _SCRIPTS[mark]
    return "".join(forms[char] for char in text) if set(text) <= forms.keys() else ""


class _Reader:
    def __init__(self, latex: str, depth: int) -> None:
        if depth > _DEEPEST:
            raise _NoPlainForm
        self._tokens = _TOKEN.findall(latex)[::-1]
        self._depth = depth
        self._text = ""

    def read(self) -> str:
        while self._tokens:
            token = self._tokens.pop()
            if token in _SCRIPTS:
                piece = self._script(token)
            elif token[0] == "\\":
                piece = self._command(token[1:])
            elif token == "{" and self._tokens[-2:] == ["}", ","]:
                del self._tokens[-2:]
                piece = ","
            elif token in "{}&#*":
                raise _NoPlainForm
            else:
                piece = " " if token == "~" else token
            self._text += piece
        return self._text

    def _command(self, name: str) -> str:
        if name in _WORDS:
            return _words(self._source())
        if name in _WRAPPERS:
            return self._argument()
        if name in ("frac", "dfrac", "tfrac"):
            return self._fraction(self._argument(), self._argument())
        if name == "sqrt" and self._next() != "[":
            radicand = self._argument()
            is_plain = radicand.isdecimal() or len(radicand) == 1
            return f"√{radicand}" if is_plain and not self._binds_next() else f"√({radicand})"
        if name == "mathbb" and (letter := self._argument()) in tuple("CNPQRZ"):
            return lookup(f"DOUBLE-STRUCK CAPITAL {letter}")
        if name in ("left", "right") and self._next() != ".":
            self._text = self._text.rstrip() if name == "right" else self._text
            return ""
        if _FUNCTION.fullmatch(name):
            return " " * self._text[-1:].isalnum() + name
        symbol = _SYMBOLS[name] if name in _SYMBOLS else _symbol(name)
        # A space that only ends the command's name is not shown: πr², and a×b.
        joins = self._next().isalpha() if symbol.isalpha() else self._text[-1:].strip()
        if joins and len(symbol) == 1 and name.isalpha():
            self._skip_space()
        return symbol

    def _script(self, mark: str) -> str:
        braced = self._next() == "{"
        source = self._argument()
        following = self._tokens[-1] if self._tokens else ""
        # LaTeX would lower only the v of my_var, and raise only the 1 of 2^10.
        runs_on = following.isdigit() or (following.isalpha() and source.isalpha())
        script = scripted(source.replace(" ", ""), mark)
        if not script or (runs_on and not braced) or self._next() == mark:
            raise _NoPlainForm
        return script

    def _fraction(self, above: str, below: str) -> str:
        if vulgar := _FRACTIONS.get(f"{above}/{below}"):
            return f"({vulgar})" if self._next() in _SCRIPTS else vulgar
        previous = self._text.rstrip()[-1:] or " "
        if previous.isdigit():
            raise _NoPlainForm  # 2\frac{1}{7} may be a sum or a product
        fraction = f"{_one_term(above)}/{_one_term(below)}"
        bound = previous.isalnum() or previous in ")/÷" or self._binds_next()
        return f"({fraction})" if bound else fraction

    def _binds_next(self) -> bool:
        """Whether what follows would seem to belong under a root or a fraction's bar."""
        following = self._next() or " "
        if following[0] != "\\" or following[1:] in _WORDS:
            return following.isalnum() or following in "(^_!"
        return not re.fullmatch(r"\\(?:[gln]eq?|approx|times|cdot|pm|right|q?quad|to)", following)

    def _argument(self) -> str:
        return _Reader(self._source(), self._depth + 1).read().strip()

    def _source(self) -> str:
        """The next token, or what the next pair of braces holds."""
        self._skip_space()
        tokens, depth = [], 0
        while self._tokens:
            tokens.append(self._tokens.pop())
            depth += (tokens[-1] == "{") - (tokens[-1] == "}")
            if depth <= 0:
                return "".join(tokens[1:-1] or tokens)
        raise _NoPlainForm

    def _next(self) -> str:
        return next((token for token in reversed(self._tokens) if not token.isspace()), "")

    def _skip_space(self) -> None:
        while self._tokens and self._tokens[-1].isspace():
            self._tokens.pop()


def _words(source: str) -> str:
    if re.search(r"[{}^_$]|\\(?![%$&# ])", source.replace("\\$", "")):
        raise _NoPlainForm
    return source.replace("\\", "").replace("~", " ")


def _one_term(text: str) -> str:
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def _symbol(name: str) -> str:
    # One letter is an accent, or part of a regular expression.
    symbol = _known_symbols().get(name) if len(name) > 1 else None
    if symbol is None:
        raise _NoPlainForm
    return symbol


@cache
def _known_symbols() -> dict[str, str]:
    # Imported here, so that only a reply with LaTeX in it pays for the tables.
    from pylatexenc.latex2text import get_default_latex_context_db

    return {
        macro.macroname: symbol
        for macro in get_default_latex_context_db().iter_macro_specs()
        if isinstance(symbol := macro.simplify_repl, str)
        and len(symbol) == 1
        and category(symbol)[0] in "LPS"
    }
