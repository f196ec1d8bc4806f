"""How a target tells the engine that a call failed.

SendError
├── RateLimited     wait, then the same call may work
├── Unavailable     an outage or a lost connection; the call may have landed
├── MessageGone     the message to edit no longer exists
└── Refused         for good: a missing permission, an unpaid bill
    ├── RefusedByUser   the user blocked the bot or left, which needs nobody's attention
    ├── OutsideWindow   the bot speaks first, and the user last wrote too long ago
    └── MarkupRefused   this content, not this chat; simpler text may pass

These errors are logged and stored, so their text never holds a URL, a token or message text.
"""


class SendError(Exception):
    """A call to the platform failed."""


class RateLimited(SendError):
    """The platform wants no call to this chat for `retry_after` seconds.

    With `only_this_kind`, calls of other kinds may go on.
    """

    def __init__(self, retry_after: float | str, *, only_this_kind: bool = False) -> None:
        super().__init__(retry_after)
        self.only_this_kind = only_this_kind
        self.retry_after = float(retry_after)  # It may come straight from a header.

    def __str__(self) -> str:
        return f"rate limited for {self.retry_after:g} s"


class Unavailable(SendError):
    """No usable answer came. `maybe_sent` is false only if the call surely had no effect."""

    def __init__(self, reason: str = "unavailable", *, maybe_sent: bool = True) -> None:
        super().__init__(reason)
        self.maybe_sent = maybe_sent


class MessageGone(SendError):
    """The message was deleted, or can no longer be edited."""


class Refused(SendError):
    """Trying again will not help."""


class RefusedByUser(Refused):
    """The user does not want the bot's messages, or is gone."""


class NeverAcknowledged(Refused):
    """The platform had no answer to its webhook in time, and told the user that it failed."""


class OutsideWindow(Refused):
    """The platform now allows only a template, and there is none."""


class MarkupRefused(Refused):
    """The platform refused this text as it was written."""


def may_have_landed(error: Exception) -> bool:
    """Whether the call that raised this may have had its effect all the same."""
    return error.maybe_sent if isinstance(error, Unavailable) else not isinstance(error, SendError)
