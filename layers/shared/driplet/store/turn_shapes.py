"""How a turn's journal, previews and exchange are stored."""

from driplet.chat.parts import Shortfall, Usage
from driplet.delivery import progress
from driplet.delivery.stored_errors import StoredError
from driplet.store.event_shapes import BUTTONS, EXTRAS, FILE
from driplet.store.shapes import Shape, fields_of, many, one_of, variant
from driplet.text import Document
from driplet.turn import journal
from driplet.turn.store import Memory
from driplet.turn.transcript import Exchange, Line

_DOCUMENT = Shape(Document.to_json, Document.from_json)
_ERROR = fields_of(StoredError, "classes arguments attributes")
_TOOL_USE = fields_of(journal.ToolUse, "call_id tool arguments")
_TOKENS = "input_tokens output_tokens cached_tokens"
_PIECE = fields_of(
    progress.Piece,
    "reply max_length message_id remove options verbatim in_stream optional offset"
    " template removes_buttons",
    document=_DOCUMENT,
    buttons=BUTTONS,
    file=FILE,
)
_SCRIPT = fields_of(
    progress.Script,
    "own_text",
    sources=many(
        fields_of(progress.SourceRead, "state_changes", fingerprints=many(), error=_ERROR)
    ),
    nested=many(),
)
_ENDING = fields_of(
    progress.Ending,
    "body footer status strategy cancelled stopped_by_user as_written opened_at",
    statuses=many(),
    script=_SCRIPT,
    shortfall=fields_of(Shortfall, "kind cause notice"),
    hook_error=_ERROR,
    extras=EXTRAS,
)
OFFER = fields_of(
    journal.Offer,
    "id buttons at asker used_by chosen reopened_at",
    call=_TOOL_USE,
    message_ids=many(),
)
MEMORY = fields_of(Memory, "state history_from listed confirming paused_until", held=many())

RECORD = one_of(
    {
        "opened": variant(progress.Opened, "reply message_id options native"),
        "stream_closed": variant(progress.StreamClosed, "message_id"),
        "queued": variant(progress.Queued, piece=_PIECE),
        "sending": variant(progress.Sending, "in_flight"),
        "delivered": variant(progress.Delivered, "message_id text end"),
        "redirected": variant(progress.Redirected, "message_id"),
        "withdrawn": variant(progress.Withdrawn, "reply"),
        "reopened": variant(progress.Reopened, "reply"),
        "ended": variant(progress.Ended, "reply", ending=_ENDING),
        "unconfirmed": variant(progress.Unconfirmed, "at"),
        "given_up": variant(progress.GivenUp),
        "doubted": variant(progress.Doubted, "message_id"),
        "refusal": variant(progress.ChatRefused, "reason by_user"),
        "silenced": variant(progress.Silenced, "on"),
        "tapped": variant(journal.Tapped, "position", offer=OFFER),
        "wanted": variant(journal.ConfirmationWanted, "question", call=_TOOL_USE),
        "settled": variant(journal.ConfirmationSettled, "answer", call=_TOOL_USE),
        "paused": variant(journal.PausedUntil, "at"),
        "attempted": variant(journal.Attempted, "at"),
        "judged": variant(journal.Judged, "verdict"),
        "learned": variant(journal.Learned, "fields"),
        "obeyed": variant(journal.Obeyed, "stop"),
        "step_started": variant(journal.StepStarted, "name repeatable", tool_use=_TOOL_USE),
        "step_finished": variant(
            journal.StepFinished,
            "name value state_changes",
            error=_ERROR,
            nested=many(),
        ),
        "model_round": variant(
            journal.ModelRound, "name text provider_state question", calls=many(_TOOL_USE)
        ),
        "usage": variant(Usage, _TOKENS),
        "history_cut": variant(journal.HistoryCut, "key"),
        "forgot": variant(journal.Forgot),
        "asked_again": variant(journal.AskedAgain),
        "handled": variant(
            journal.Handled, "outcome failure notice state resends failed_harmlessly"
        ),
        "deferred": variant(journal.Deferred, "first_at stuck_since"),
    }
)

PREVIEWS = many(fields_of(progress.Preview, "reply revision opens_message", document=_DOCUMENT))

EXCHANGE = fields_of(
    Exchange,
    "turn began outcome in_history resends",
    lines=many(
        fields_of(
            Line,
            "role text is_error verbatim tapped",
            tool_use=_TOOL_USE,
            files=many(FILE),
            buttons=BUTTONS,
        )
    ),
    usage=fields_of(Usage, _TOKENS),
    asked=many(),
    sent=many(
        fields_of(
            progress.Sent,
            "message_id text verbatim template",
            document=_DOCUMENT,
            buttons=BUTTONS,
            file=FILE,
        )
    ),
)
