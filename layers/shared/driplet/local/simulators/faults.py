"""Faults to inject."""

import math
from dataclasses import dataclass

from .chat import Call, Fault


@dataclass(frozen=True)
class RateLimit(Fault):
    """A throttle whose penalty lasts: the chat's calls within it are refused as earned."""

    retry_after: float = 3


@dataclass(frozen=True)
class LastingFault(Fault):
    """Every matching call meets it, for `seconds` from the first that does."""

    seconds: float = 0


@dataclass(frozen=True)
class Outage(LastingFault):
    """A 503, which says that the call had no effect."""


@dataclass(frozen=True)
class DropConnection(LastingFault):
    """The call takes effect, but its answer never arrives."""

    @property
    def after_effect(self) -> bool:
        return True


@dataclass(frozen=True)
class DropRequest(LastingFault):
    """Has no effect. To the caller it looks just like `DropConnection`."""


@dataclass(frozen=True)
class SlowAnswer(Fault):
    """The call takes effect at once, and is answered `seconds` later."""

    seconds: float

    @property
    def after_effect(self) -> bool:
        return True


@dataclass(frozen=True)
class LateApply(Fault):
    """The call is held for `seconds`, then handled, even if its caller has gone."""

    seconds: float


@dataclass(frozen=True, kw_only=True)
class AmbiguousError(LastingFault):
    """An error that reads the same whether or not the call was `applied`."""

    applied: bool = True

    @property
    def after_effect(self) -> bool:
        return self.applied


@dataclass(frozen=True, kw_only=True)
class GatewayError(AmbiguousError):
    """A 502 or 504 from the proxy in front of the platform."""

    status: int = 502


@dataclass(frozen=True, kw_only=True)
class UnknownError(AmbiguousError):
    """Meta's code 1, Slack's `internal_error`, and a 500 elsewhere."""

    reason = "unknown"


@dataclass(frozen=True, kw_only=True)
class TemporaryError(AmbiguousError):
    """Meta's code 2."""

    reason = "temporary"


@dataclass(frozen=True)
class PaymentProblem(LastingFault):
    """WhatsApp's 131042: as the answer to a send, or after accepting it, in a `failed` status."""

    seconds: float = math.inf
    in_status: bool = False

    reason = "payment"

    @property
    def after_effect(self) -> bool:
        return self.in_status

    def suits(self, call: Call) -> bool:
        return call.kind == "send"


@dataclass(frozen=True)
class ExpiredToken(Fault):
    """The Discord interaction that meets it is over. The user's next command has a new token."""

    reason = "expired"


@dataclass(frozen=True)
class PermanentRefusal(Fault):
    """From the call that meets it, the chat refuses everything until `clear_faults`."""

    reason = "blocked"


@dataclass(frozen=True)
class Blocked(PermanentRefusal):
    pass


@dataclass(frozen=True)
class DisguisedBlock(PermanentRefusal):
    """A block that Messenger or Instagram reports just as it does a `TemporaryError`."""

    reason = "disguised_block"


@dataclass(frozen=True)
class OutsideWindow(PermanentRefusal):
    reason = "outside_window"


@dataclass(frozen=True)
class ChatGone(PermanentRefusal):
    reason = "gone"


@dataclass(frozen=True)
class RefuseMarkup(Fault):
    reason = "markup"

    def suits(self, call: Call) -> bool:
        return call.formatted


@dataclass(frozen=True)
class RefuseDrafts(Fault):
    reason = "drafts"

    def suits(self, call: Call) -> bool:
        return call.kind == "draft"


@dataclass(frozen=True)
class RefuseRich(Fault):
    reason = "rich"

    def suits(self, call: Call) -> bool:
        return call.rich


PASSING_FAULTS = (RateLimit(1), RateLimit(4), Outage(), DropConnection())
