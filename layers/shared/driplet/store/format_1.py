"""Reads what format 1 stored. No other file knows its shapes, and nothing writes them.

Its heads, ledgers, frames, counts, dedupe marks and failure records are as they are today.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from driplet.chat.incoming import Event, Undelivered
from driplet.delivery import progress
from driplet.delivery.replies import origin_of_text
from driplet.delivery.stored_errors import StoredError
from driplet.store.event_shapes import EVENT
from driplet.store.table import Item, Table, unpack
from driplet.text import Document
from driplet.turn import journal
from driplet.turn.journal import Record
from driplet.turn.transcript import Exchange, Line

# The message log: an item for each sent message.
LOG = "log#"
_PIECE_FIELDS = ("max_length", "message_id", "remove", "options", "verbatim", "in_stream")
Entry = Sequence[Any]


def event(fields: Mapping[str, Any]) -> Event:
    photos = [
        {"kind": "photo", "media_type": "image/jpeg", "sources": sizes.split()}
        for sizes in fields.get("photos", ())
    ]
    message: Event = EVENT.read({**fields, "is": "message", "attachments": photos})
    if fields["kind"] != "undelivered":
        return message
    report = (fields["failed_id"], fields["failure"], fields["retry_after"])
    return Undelivered(message.address, message.id, *report)


def exchange(items: Sequence[Item]) -> Exchange:
    """From one turn's history, which had an item for each line."""
    _, began, turn, _ = items[0]["sk"].split("#")
    lines = [Line(*unpack(item["body"])) for item in items]
    return Exchange(turn, int(began) / 1000, "answered", lines, as_shown=False)


async def logged_exchanges(table: Table, conversation: str) -> list[Exchange]:
    """What the message log holds. No model was ever given it."""
    logged = [unpack(item["body"]) async for item in table.query(conversation, LOG, f"{LOG}~")]
    lines: dict[tuple[str, float], list[Line]] = {}
    for message in sorted(logged, key=lambda message: message["number"]):
        failure = f" (not delivered: {message['failure']})" if message["failure"] else ""
        line = Line("assistant", message["text"] + failure)
        lines.setdefault((message["turn"], message["turn_began"]), []).append(line)
    return [Exchange(*turn, "answered", each, in_history=False) for turn, each in lines.items()]


async def logged_message(
    table: Table, conversation: str, message_id: str
) -> tuple[progress.Sent, int] | None:
    async for item in table.query(conversation, f"{LOG}{message_id}#", f"{LOG}{message_id}$"):
        logged = unpack(item["body"])
        document = Document.from_json(logged["document"] or {"text": logged["text"]})
        return progress.Sent(message_id, logged["text"], document), logged["resends"]
    return None


def is_entry(stored: object) -> bool:
    """Its journal entries are lists. A turn that it began goes on with records after them."""
    return isinstance(stored, list)


def records(entries: Sequence[Entry]) -> list[Record]:
    notes = {entry[1]: entry[2] for entry in entries if entry[0] == "noted"}
    converted: list[Record] = [*_before_the_handler(notes), *_tool_rounds(notes)]
    replayed, names = progress.Progress(), _reply_names(entries)
    for entry in entries:
        if record := _delivery_record(entry, names, replayed):
            replayed.apply(record)
            converted.append(record)
    died = notes.get("rested") != notes.get("attempts")
    if died and replayed.outbox and replayed.outbox[0].message_id is None:
        converted.append(progress.Sending(True))
    return [*converted, *_after_the_handler(notes)]


def _reply_names(entries: Sequence[Entry]) -> dict[str, str]:
    """It knew replies by position. Finished text is now known by what it says.

    A stream keeps its number, which as a name of no origin goes to the handler's next stream.
    """
    pieces = [entry[1] for entry in entries if entry[0] == "queued"]
    options = {p["stream"]: p["options"] for p in reversed(pieces) if not p["in_stream"]}
    names: dict[str, str] = {}
    for _, stream, ending in (entry for entry in entries if entry[0] == "ended"):
        if stream in options:
            names[stream] = f"{origin_of_text([ending['body']], options[stream])}~old{stream}"
        elif not stream.isdigit():  # It was made inside a source or a tool, which is now skipped.
            names[stream] = f"nested~{stream}"
    return names


def _delivery_record(
    entry: Entry, names: Mapping[str, str], so_far: progress.Progress
) -> progress.DeliveryRecord | None:
    match entry:
        case ("opened", stream, message_id):
            return progress.Opened(names.get(stream, stream), message_id, {})
        case ("queued", piece):
            return progress.Queued(
                progress.Piece(
                    names.get(piece["stream"], piece["stream"]),
                    Document.from_json(piece["document"]),
                    *(piece[name] for name in _PIECE_FIELDS),
                )
            )
        case ("delivered", message_id, text, end):
            return progress.Delivered(message_id, text, end)
        case ("gone",):
            return progress.Redirected(None)
        case ("dropped",):
            return progress.Delivered(None, "", len(so_far.outbox[0].document.text))
        case ("withdrawn", stream):
            return progress.Withdrawn(names.get(stream, stream))
        case ("reopened", stream):
            return progress.Reopened(names.get(stream, stream))
        case ("ended", stream, ending):
            return progress.Ended(names.get(stream, stream), _ending(ending))
        case ("refused", reason):
            return progress.ChatRefused(reason, by_user=False)
    return None


def _ending(stored: Mapping[str, Any]) -> progress.Ending:
    failed = [progress.SourceRead((), StoredError([stored["error"]]))] if stored["error"] else []
    status = stored["statuses"][-1] if stored["statuses"] else ""
    return progress.Ending(
        stored["body"],
        stored["footer"],
        status if stored["footer"].endswith(status) else "",
        stored["statuses"],
        stored["strategy"],
        progress.Script(failed),
        stored["cancelled"],
        stored["stopped_by_user"],
    )


def _before_the_handler(notes: Mapping[str, Any]) -> Iterator[Record]:
    yield from [journal.Attempted(notes["began"])] * max(1, notes.get("attempts", 0))
    yield from map(journal.Obeyed, notes.get("obeyed", ()))
    if "verdict" in notes:
        yield journal.Judged(notes["verdict"])


def _tool_rounds(notes: Mapping[str, Any]) -> Iterator[Record]:
    matches = (re.fullmatch(r"history\.(.+)|(.+)\.round0", name) for name in notes)
    answers = dict.fromkeys(match[1] or match[2] for match in matches if match)
    for position, answer in enumerate(answers):
        number = 0
        while (note := f"{answer}.round{number}") in notes:
            name, (text, calls) = f"answer~{position}.{number}", notes[note]
            uses = [journal.ToolUse(*call) for call in calls]
            yield journal.ModelRound(name, text, uses)
            for call, use in enumerate(uses):
                yield journal.StepStarted(f"{name}.{call}", False, use)
                if (done := notes.get(f"{note}.call{call}")) is None:
                    break  # It was running, and the later ones had not begun.
                result = journal.ToolResult(done["text"], done["is_error"], done["statuses"])
                yield journal.StepFinished(f"{name}.{call}", result)
            number += 1


def _after_the_handler(notes: Mapping[str, Any]) -> Iterator[Record]:
    if failure := notes.get("failure"):
        yield journal.Handled("failed", failure)
    elif outcome := notes.get("outcome"):
        kind: journal.Outcome = "upkeep" if outcome == "reported" else outcome
        yield journal.Handled(kind, resends=notes.get("resends", 0))
    if "deferred" in notes:
        yield journal.Deferred(notes["deferred"], notes.get("stuck", notes["deferred"]))
