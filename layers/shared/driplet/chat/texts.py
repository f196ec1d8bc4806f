"""Everything that Driplet itself says to a user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

from driplet.chat.parts import Notice, Shortfall


@dataclass(frozen=True, kw_only=True)
class Texts:
    """Pass `Bot(texts=Texts(...))` to replace any of them. An empty one is not sent."""

    greeting: str = "Hello! Ask me anything. Send /reset to start over."
    reset: str = "Done. I have forgotten our conversation."
    refusal: str = "Sorry, I can't help with that."
    error: str = "Sorry, something went wrong. Please try again."
    # In place of `error` once a tool may have had an effect. {tools} stands for their names.
    error_after_tools: str = (
        "Sorry, something went wrong after I had acted on this ({tools}). "
        "Before you repeat it, ask me where it stands."
    )
    cut_off: str = "(This reply was cut off.)"
    too_long: str = "(This reply reached the size limit and ends here.)"
    # The passing status while an agent of your own runs a tool.
    using_tool: str = "Using {tool}…"
    unreadable: str = "Sorry, I can't read that kind of message. Please send text."
    photo_unreadable: str = "Sorry, I couldn't open that photo."
    file_unreadable: str = "Sorry, I couldn't open that file."
    withheld: str = "Sorry, your message didn't reach me. Please send it again."
    # Above buttons that have no text to go under, and below those that became a numbered list.
    choose: str = "Please choose:"
    choose_by_number: str = "Reply with a number."
    stale_button: str = "That button is no longer active."
    not_your_button: str = "Only the person who asked can answer that."
    # A tool's question if it has `confirm=True`. Its arguments follow.
    confirm: str = "Go ahead with {tool}?"
    yes: str = "Yes"
    no: str = "No"
    user_cap: str = "You have reached today's message limit. Please come back tomorrow."
    daily_cap: str = "I have reached my limit for today. Please come back tomorrow."

    def __post_init__(self) -> None:
        for text in fields(self):
            if not isinstance(value := getattr(self, text.name), str):
                raise TypeError(f"Texts.{text.name} must be a str, not {type(value).__name__}")

    def apology(self, tools_used: Sequence[str] = ()) -> str:
        names = ", ".join(name.replace("_", " ") for name in tools_used)
        return self.error_after_tools.replace("{tools}", names) if tools_used else self.error

    def notice_of(self, shortfall: Shortfall, *, after_text: bool) -> Notice:
        if shortfall.notice is not None:
            text = shortfall.notice
        elif shortfall.kind == "refusal":
            text = self.refusal
        else:
            text = self.cut_off if after_text else self.error
        return Notice(text, shortfall=shortfall)


class Translations:
    """`Texts` by language. The first is for every language that is not listed."""

    def __init__(self, texts: Texts | Mapping[str, Texts]) -> None:
        by_language = texts if isinstance(texts, Mapping) else {"": texts}
        if not by_language or not all(
            isinstance(language, str) and isinstance(each, Texts)
            for language, each in by_language.items()
        ):
            raise TypeError('texts must be a Texts, or a dict of them such as {"en": Texts()}')
        self._by_language = {_normal(name): each for name, each in by_language.items()}
        self.default = next(iter(by_language.values()))

    def choose(self, locale: str) -> Texts:
        """For "pt-BR": the texts of "pt-BR", else of "pt", else of any other "pt-…"."""
        language = _normal(locale).partition("-")[0]
        relatives = sorted(name for name in self._by_language if name.split("-")[0] == language)
        names = (name for name in (_normal(locale), *relatives) if name in self._by_language)
        return next((self._by_language[name] for name in names), self.default)


def _normal(locale: str) -> str:
    return locale.strip().lower().replace("_", "-")
