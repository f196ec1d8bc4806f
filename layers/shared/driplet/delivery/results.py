"""What comes out of a stream."""

from dataclasses import dataclass
from typing import Literal

from driplet.chat.target import SentMessage
from driplet.delivery.options import Strategy
from driplet.delivery.progress import Progress


@dataclass(frozen=True)
class StreamResult:
    # The whole reply as the source wrote it: the tokens, then the status that was kept.
    text: str
    # The tokens alone.
    body: str
    messages: list[SentMessage]
    strategy: Strategy
    statuses: list[str]
    cancelled: bool = False
    stopped_by_user: bool = False
    # The rest is in the outbox.
    deferred: bool = False
    # How a model's answer ended, if it ended badly.
    shortfall: Literal["refusal", "cut_off", "error"] | None = None


def result_of(progress: Progress, name: str) -> StreamResult | None:
    reply = progress.replies[name]
    if (ending := reply.ending) is None:
        return None
    return StreamResult(
        text="\n\n".join(part for part in (ending.body, ending.footer) if part),
        body=ending.body,
        messages=[SentMessage(sent.message_id, sent.text) for sent in reply.sent],
        strategy=ending.strategy,
        statuses=list(ending.statuses),
        cancelled=ending.cancelled,
        stopped_by_user=ending.stopped_by_user,
        deferred=bool(progress.queued(name)),
        shortfall=ending.shortfall.kind if ending.shortfall else None,
    )
