"""What Telegram's refusals mean."""

import re

from driplet.channels import calls
from driplet.chat.errors import MarkupRefused, MessageGone, Refused, RefusedByUser, SendError

# Telegram's descriptions can quote the message, so an error repeats only the part matched here.
ALREADY_DONE = re.compile("Bad Request: message (is not modified|to delete not found)", re.I)
_GONE = re.compile("message to edit not found|message can't be edited|MESSAGE_ID_INVALID", re.I)
_CHAT_REFUSED = re.compile(
    "(chat|thread|user|connection) not found|message can't be deleted"
    "|(not enough|have no|need administrator) rights|TEXTDRAFT_PEER_INVALID|PEER_ID_INVALID"
    "|(CHAT|TOPIC|BUSINESS|CHANNEL|USER)_[A-Z_]+|bot can't initiate conversation",
    re.I,
)
_USER_REFUSED = re.compile(
    "bot was (blocked|kicked)|user is deactivated|bot is not a member|chat was de[a-z]+"
    "|USER_IS_BLOCKED|TOPIC_(CLOSED|DELETED)",
    re.I,
)
_CONTENT_REFUSED = re.compile(
    "too long|can't parse entities|text is empty|must be non-empty|entity URL|method not found"
    "|RICH_MESSAGE_[A-Z_]+|[A-Z]+_TOO_LONG|(PHOTO|IMAGE|BUTTON)_[A-Z_]+"
)
_QUOTATION = re.compile(r"(?s) ['\"].*")


class Migrated(Refused):
    """The group is now a supergroup with another id."""

    def __init__(self, chat_id: int) -> None:
        super().__init__("the Telegram group became a supergroup")
        self.chat_id = chat_id


def error_in(answer: calls.Response, token: str, *, holds_text: bool) -> SendError:
    code, parameters = answer.json["error_code"].integer, answer.json["parameters"]
    description = _QUOTATION.sub("", answer.json["description"].text)
    if code is None or answer.status >= 500:
        return answer.unexpected()
    if code == 429:
        return answer.rate_limited(parameters["retry_after"].number)
    if code == 401 or (code == 404 and "method not found" not in description):
        return calls.bad_token("Telegram", "TELEGRAM_BOT_TOKEN")
    if new_chat := parameters["migrate_to_chat_id"].integer:
        return Migrated(new_chat)
    reason = f"Telegram answered {code}"
    if not holds_text:
        return Refused(f"{reason}: {description.replace(token, '<token>')}")
    if description.endswith(": BUSINESS_PEER_USAGE_MISSING"):
        return Refused(f"{reason}: outside the 24-hour window of a business chat")
    if known := _GONE.search(description):
        return MessageGone(f"{reason}: {known[0]}")
    if known := _USER_REFUSED.search(description):
        return RefusedByUser(f"{reason}: {known[0]}")
    if known := _CHAT_REFUSED.search(description):
        return Refused(f"{reason}: {known[0]}")
    if known := _CONTENT_REFUSED.search(description):
        return MarkupRefused(f"{reason}: {known[0]}")
    return MarkupRefused(reason) if code in (400, 413) else Refused(reason)
