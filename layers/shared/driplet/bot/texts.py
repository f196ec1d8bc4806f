"""Everything that Driplet itself says to a user."""

from dataclasses import dataclass

from driplet.delivery.events import Notices


@dataclass(frozen=True, kw_only=True)
class Texts(Notices):
    """Pass `Bot(texts=Texts(...))` to replace any of them. An empty one is not sent."""

    greeting: str = "Hello! Ask me anything. Send /reset to start over."
    reset: str = "Done. I have forgotten our conversation."
    refusal: str = "Sorry, I can't help with that."
    error: str = "Sorry, something went wrong. Please try again."
    unreadable: str = "Sorry, I can't read that kind of message. Please send text."
    photo_unreadable: str = "Sorry, I couldn't open that photo."
    user_cap: str = "You have reached today's message limit. Please come back tomorrow."
    daily_cap: str = "I have reached my limit for today. Please come back tomorrow."
