"""Turns that no handler takes part in."""

from dataclasses import replace

from driplet.chat.buttons import offer_of
from driplet.chat.incoming import Event, FinalText, Moved, Rewrite, Undelivered
from driplet.delivery.driver import Driver
from driplet.delivery.progress import Piece, Queued
from driplet.delivery.rewrites import rewrite_pieces
from driplet.turn.journal import Handled, Journal
from driplet.turn.store import Store

_MAX_RESENDS = 3


async def keep_up(event: Event, journal: Journal, driver: Driver, store: Store) -> Handled:
    match event:
        case Undelivered():
            return await _take_report(event, journal, driver, store)
        case Moved():
            await store.take_over_from(event.old_conversation, event.address)
        case Rewrite():
            texts = [await _without_used_buttons(text, store) for text in event.texts]
            for piece in rewrite_pieces(texts, driver.target.capabilities):
                journal.record(Queued(piece))
    return Handled("upkeep")


async def _without_used_buttons(text: FinalText, store: Store) -> FinalText:
    offer = await store.read_offer(offer_of(text.buttons[0].id)) if text.buttons else None
    return text if offer and not offer.used_by else replace(text, buttons=())


async def _take_report(
    report: Undelivered, journal: Journal, driver: Driver, store: Store
) -> Handled:
    sent, resends = await store.find_sent(report.message_id) or (None, 0)
    if sent is None and not report.surely_ours:
        return Handled("ignored")
    if sent is None or not report.retry_after or resends >= _MAX_RESENDS:
        failure = f"a message was not delivered: {report.cause}"
        return Handled("refused" if report.by_user else "failed", failure)
    await driver.budget.pause(report.retry_after * 4**resends)
    # It passed the hooks when it was first sent.
    length = driver.target.capabilities.max_text_length
    piece = Piece("again", sent.document, length, verbatim=sent.verbatim, in_stream=False)
    file = await store.read_file(sent.file) if sent.file else None
    journal.record(Queued(replace(piece, buttons=sent.buttons, template=sent.template, file=file)))
    return Handled("upkeep", resends=resends + 1)
