"""Telegram's updates and its Bot API. Replies are sent by `telegram_chat`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from driplet.channels import calls
from driplet.channels import telegram_content as content
from driplet.channels.base import Intake
from driplet.channels.downloads import FileHosts
from driplet.channels.inbound import (
    Json,
    command_addressee,
    same_secret,
    with_command,
    with_content,
)
from driplet.channels.registry import Http
from driplet.channels.telegram_chat import Migrated, TelegramChat
from driplet.chat.attachment import too_large
from driplet.chat.errors import MarkupRefused, MessageGone, Refused, RefusedByUser, SendError
from driplet.chat.incoming import Address, Message, Moved, StopPress
from driplet.chat.wording import lines, note

ALLOWED_UPDATES = ["message", "business_message", "stopped_message_generation"]

# Telegram's descriptions can quote the message, so an error repeats only the part matched here.
_ALREADY_DONE = re.compile("Bad Request: message (is not modified|to delete not found)", re.I)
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
    "|RICH_MESSAGE_[A-Z_]+|[A-Z]+_TOO_LONG"
)
_WEBHOOK_PATIENCE = 5.0
_QUOTATION = re.compile(r"(?s) ['\"].*")


class TelegramChannel:
    def __init__(self, settings: Mapping[str, str], http: Http) -> None:
        self._http = http
        self._url = calls.base_url(settings, "TELEGRAM_API_URL", "https://api.telegram.org")
        self._token = settings.get("TELEGRAM_BOT_TOKEN", "")
        self._secret = settings.get("TELEGRAM_WEBHOOK_SECRET", "")
        self._rich = settings.get("TELEGRAM_RICH_MESSAGES", "").lower() == "true"
        self._bot_id = self._token.partition(":")[0]
        self._username = ""

    async def call(
        self,
        method: str,
        params: Mapping[str, Any] | None = None,
        *,
        timeout: float = calls.DEADLINE,
    ) -> Any:
        """Call a Bot API method once and return its result, or raise `SendError`."""
        params = params or {}
        url = self._url + calls.path(f"bot{self._token}", method)
        answer = await calls.request(self._http, "Telegram", "POST", url, params, timeout=timeout)
        if answer.json["ok"]:
            return answer.json["result"].value
        if _ALREADY_DONE.match(answer.json["description"].text):
            return True
        raise self._error(answer, holds_text="chat_id" in params)

    def _error(self, answer: calls.Response, *, holds_text: bool) -> SendError:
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
            return Refused(f"{reason}: {description.replace(self._token, '<token>')}")
        if known := _GONE.search(description):
            return MessageGone(f"{reason}: {known[0]}")
        if known := _USER_REFUSED.search(description):
            return RefusedByUser(f"{reason}: {known[0]}")
        if known := _CHAT_REFUSED.search(description):
            return Refused(f"{reason}: {known[0]}")
        if known := _CONTENT_REFUSED.search(description):
            return MarkupRefused(f"{reason}: {known[0]}")
        return MarkupRefused(reason) if code in (400, 413) else Refused(reason)

    def verify(self, headers: Mapping[str, str], body: bytes) -> bool:
        return same_secret(headers.get("x-telegram-bot-api-secret-token", ""), self._secret)

    def handshake(self, query: Mapping[str, str]) -> str | None:
        return None

    async def parse(self, payload: Any) -> Intake:
        update = Json(payload)
        event: Message | StopPress | Moved | None
        if stop := update["stopped_message_generation"]:
            event = _stop_press(stop)
        elif moved := _moved(update["message"]):
            event = moved
        else:
            event = await self._message(update["message"] or update["business_message"], update)
        return Intake([event] if event else [])

    async def _message(self, item: Json, update: Json) -> Message | None:
        chat_id = item["chat"]["id"].integer
        # An anonymous admin comes `from` a stand-in bot, with the group as `sender_chat`.
        author = item["sender_chat"] or item["from"]
        if not (chat_id and _is_from_a_person(item) and author["id"].id and update["update_id"].id):
            return None
        if author["is_bot"] or item["is_automatic_forward"]:
            return None
        business = item["business_connection_id"].id
        if business and author["id"].integer != chat_id:  # The owner's own side of the chat.
            return None
        # A channel's direct messages are one chat, with a topic for each person who writes.
        direct = item["direct_messages_topic"]
        if direct["user"] and direct["user"]["id"].id != author["id"].id:  # The channel's side.
            return None
        direct_topic = direct["topic_id"].integer

        chat = f"telegram:{business}/{chat_id}" if business else f"telegram:{chat_id}"
        topic = _topic(item) if item["is_topic_message"] else None
        # In a topic, a message that replies to nothing replies to the topic's creation.
        replied = item["reply_to_message"]
        if replied["forum_topic_created"]:
            replied = Json()
        message = Message(
            channel="telegram",
            # An ephemeral message has the id 0.
            id=str(item["message_id"].integer or f"update-{update['update_id'].id}"),
            conversation=_conversation(chat, direct_topic or topic),
            chat=chat,
            sender=author["id"].id,
            sender_name=content.name_of(author),
            text=content.text_of(item),
            in_group=item["chat"]["type"].text != "private" and not direct_topic,
            sent_at=item["date"].number,
            quoted=item["quote"]["text"].text or _shown(replied or item["external_reply"]),
            route={"chat": chat_id, "topic": topic, "business": business or None}
            | ({"direct_topic": direct_topic} if direct_topic else {}),
            locale=item["from"]["language_code"].id,
            forwarded_from=content.forwarded_from(item),
            album=item["media_group_id"].id,
            raw=item.value,
        )
        story = note("in reply to a story") if item["reply_to_story"] else ""
        details = lines([story, content.details_of(item)])
        message = with_command(with_content(message, list(content.attachments_of(item)), details))
        if files := list(content.attachments_of(replied or item["external_reply"])):
            message = with_content(message, [*message.attachments, *files], details)
        return await self._if_called(message, item, replied) if message.in_group else message

    async def _if_called(self, message: Message, item: Json, replied: Json) -> Message | None:
        written = content.text_of(item)
        addressee = "" if message.forwarded_from else command_addressee(written)
        if addressee and addressee != await self._own_username():
            return None
        text = await self._without_mentions(item)
        if text != written:
            # The files of a message that it replies to do not keep it from being a command.
            has_own_file = any(content.attachments_of(item))
            bare = replace(message, text=text.strip(), kind="file" if has_own_file else "text")
            return replace(with_command(bare), kind=message.kind)
        if addressee or message.command or replied["from"]["id"].id == self._bot_id:
            return message
        # Only one picture of an album has the caption, and with it the mention.
        return replace(message, addressed=False) if message.album else None

    async def _without_mentions(self, item: Json) -> str:
        units = content.text_of(item).encode("utf-16-le")
        kept, done = [], 0
        for entity, start, end in content.entities_of(item):
            if entity["type"].text == "mention":
                name = units[start:end].decode("utf-16-le", "replace").lower()
                is_ours = name == f"@{await self._own_username()}"
            else:
                is_ours = entity["user"]["id"].id == self._bot_id
            if is_ours and done <= start < end:
                kept.append(units[done:start])
                done = end + 2 if units[end : end + 2] == b" \0" else end
        text = b"".join([*kept, units[done:]]).decode("utf-16-le", "replace")
        if item["rich_message"] and "@" in text:  # It has no entities.
            return re.sub(rf"(?i)@{re.escape(await self._own_username())}\b ?", "", text)
        return text

    async def _own_username(self) -> str:
        if not self._username:
            self._username = Json(await self.call("getMe", timeout=_WEBHOOK_PATIENCE))[
                "username"
            ].text.lower()
        return self._username

    def target(self, address: Address) -> TelegramChat:
        return TelegramChat(self.call, address, rich=self._rich)

    async def download(self, source: str, max_bytes: int) -> bytes:
        file = Json(await self.call("getFile", {"file_id": source}))
        if file["file_size"].number > max_bytes:
            raise too_large(max_bytes)
        place = calls.path("file", f"bot{self._token}", *file["file_path"].text.split("/"))
        hosts = FileHosts(self._http, "Telegram", (), self._url)
        return await hosts.read(self._url + place, max_bytes)


def _shown(item: Json) -> str:
    files = (note(each.kind, each.name) for each in content.attachments_of(item))
    return lines([*files, content.text_of(item), content.details_of(item)])


def _is_from_a_person(item: Json) -> bool:
    """Any other is a service message, such as a pin or a new member."""
    return bool(_shown(item)) or any(item[name] for name in content.UNREADABLE)


def _topic(item: Json) -> int | None:
    # 1 is a forum's General topic, which Telegram does not accept back.
    thread = item["message_thread_id"].integer
    return thread if thread != 1 else None


def _conversation(chat: str, topic: int | None) -> str:
    return f"{chat}:{topic}" if topic else chat


def _moved(item: Json) -> Moved | None:
    """Both chats get a notice of it, and the bot may see either one first."""
    here = item["chat"]["id"].integer
    old = item["migrate_from_chat_id"].integer or here
    new = item["migrate_to_chat_id"].integer or here
    if not (old and new) or old == new:
        return None
    chat = f"telegram:{new}"
    return Moved(
        Address("telegram", chat, chat, True, {"chat": new}), f"from{old}", f"telegram:{old}"
    )


def _stop_press(stop: Json) -> StopPress | None:
    chat_id, draft_id = stop["chat"]["id"].integer, stop["draft_id"].integer
    if not (chat_id and draft_id):
        return None
    return StopPress(_conversation(f"telegram:{chat_id}", _topic(stop)), draft_id)
