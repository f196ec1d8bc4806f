"""What a turn leaves in the archive, and what a later report of non-delivery does with it."""

from collections.abc import Sequence
from dataclasses import replace

from driplet.bot.ai import remembered
from driplet.chat.incoming import Message
from driplet.delivery.journal import Journal, Piece
from driplet.delivery.line import Line
from driplet.runtime.services import Services
from driplet.store.archive import Failure, Logged
from driplet.store.inbox import Waiting, key_of
from driplet.store.lease import Lease
from driplet.text import Document

_MAX_RESENDS = 3


async def file_turn(
    services: Services,
    lease: Lease,
    journal: Journal,
    messages: Sequence[Waiting],
    failure: str | None,
) -> None:
    """Write the history, the message log and any failure, then end the turn."""
    archive, conversation = services.archive, lease.conversation
    entries = [waiting.entry for waiting in messages]
    turn, began = key_of(entries[0]), journal.notes["began"]
    items = archive.history_items(conversation, turn, began, [] if failure else remembered(journal))
    resends = journal.notes.get("resends", 0)
    sent = (message for record in journal.streams.values() for message in record.messages)
    for number, (message_id, text, document) in enumerate(sent):
        logged = Logged(message_id or "", turn, number, text, document.to_json(), began, resends)
        items.append(archive.log_item(conversation, logged))
    if failure:
        items.append(archive.failure_item(Failure(conversation, turn, entries, failure, began)))
    await lease.insist(lambda: services.table.put_all(items))
    # Apart and after, because a worker that finds a mark takes all the rest as written.
    marks = services.inbox.answered_items(messages, keep_text=bool(failure))
    await lease.insist(lambda: services.table.put_all(marks))
    await lease.end_turn(entries)


async def take_report(services: Services, lease: Lease, line: Line, report: Message) -> None:
    """The platform accepted one of our messages, then reported that it failed."""
    archive = services.archive
    logged = await lease.insist(lambda: archive.logged(report.conversation, report.failed_id))
    if logged is None:  # Another tool sent it from the same number.
        return
    marked = archive.log_item(report.conversation, replace(logged, failure=report.failure))
    await lease.insist(lambda: services.table.put(marked))
    if logged.document and report.retry_after and logged.resends < _MAX_RESENDS:
        await line.budget.pause(report.retry_after * 4**logged.resends)
        # It passed the hooks when it was first sent.
        document, length = Document.from_json(logged.document), line.capabilities.max_text_length
        line.journal.record("queued", Piece("again", document, length, in_stream=False).to_json())
        line.journal.note("resends", logged.resends + 1)
    else:
        line.journal.note("failure", f"a message was not delivered: {report.failure}")
