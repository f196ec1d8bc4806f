"""Telegram's updates and its Bot API. Replies are sent by `telegram_chat`."""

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
    as_quoted,
    as_tap,
    command_addressee,
    same_secret,
    with_command,
    with_content,
)
from driplet.channels.registry import Http
from driplet.channels.telegram_chat import TelegramChat
from driplet.channels.telegram_errors import ALREADY_DONE, error_in
from driplet.channels.telegram_keyboard import label_of, lasting_rows
from driplet.chat.attachment import too_large
from driplet.chat.buttons import ID_PREFIX
from driplet.chat.incoming import Address, Handover, Message, Moved, StopPress
from driplet.chat.wording import lines, note

ALLOWED_UPDATES = ["message", "business_message", "callback_query", "stopped_message_generation"]

_WEBHOOK_PATIENCE = 5.0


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
        upload: calls.Upload | None = None,
        timeout: float = calls.DEADLINE,
    ) -> Any:
        """Call a Bot API method once and return its result, or raise `SendError`."""
        params = params or {}
        url = self._url + calls.path(f"bot{self._token}", method)
        answer = await calls.request(
            self._http, "Telegram", "POST", url, params, upload=upload, timeout=timeout
        )
        if answer.json["ok"]:
            return answer.json["result"].value
        if ALREADY_DONE.match(answer.json["description"].text):
            return True
        raise error_in(answer, self._token, holds_text="chat_id" in params)

    def verify(self, headers: Mapping[str, str], body: bytes) -> bool:
        return same_secret(headers.get("x-telegram-bot-api-secret-token", ""), self._secret)

    def handshake(self, query: Mapping[str, str]) -> str | None:
        return None

    async def parse(self, payload: Any) -> Intake:
        update = Json(payload)
        if query := update["callback_query"]:
            # Answering in the response ends the button's spinner with no call of our own.
            answer = {"method": "answerCallbackQuery", "callback_query_id": query["id"].id}
            tap = _tap(query)
            return Intake([tap] if tap else [], answer, answer)
        event: Message | StopPress | Moved | Handover | None
        if stop := update["stopped_message_generation"]:
            event = _stop_press(stop)
        elif moved := _moved(update["message"]):
            event = moved
        else:
            event = await self._message(update["message"] or update["business_message"], update)
        return Intake([event] if event else [])

    async def _message(self, item: Json, update: Json) -> Message | Handover | None:
        # An anonymous admin comes `from` a stand-in bot, with the group as `sender_chat`.
        author, address = item["sender_chat"] or item["from"], _address(item)
        if not (address and _is_from_a_person(item) and author["id"].id and update["update_id"].id):
            return None
        if author["is_bot"] or item["is_automatic_forward"]:
            return None
        # An ephemeral message has the id 0.
        message_id = str(item["message_id"].integer or f"update-{update['update_id'].id}")
        if _is_staff(author, item):
            is_automatic = item["sender_business_bot"] or item["is_from_offline"]
            return None if is_automatic else Handover(address, message_id, _shown(item))
        # In a topic, a message that replies to nothing replies to the topic's creation.
        replied = item["reply_to_message"]
        if replied["forum_topic_created"]:
            replied = Json()
        message = replace(
            _bare_message(address, message_id, author),
            text=content.text_of(item),
            sent_at=item["date"].number,
            quoted=item["quote"]["text"].text or _shown(replied or item["external_reply"]),
            quoted_id=replied["message_id"].id,
            locale=item["from"]["language_code"].id,
            forwarded_from=content.forwarded_from(item),
            album=item["media_group_id"].id,
            raw=item.value,
        )
        story = note("in reply to a story") if item["reply_to_story"] else ""
        details = lines([story, content.details_of(item)])
        message = with_command(with_content(message, list(content.attachments_of(item)), details))
        if files := as_quoted(content.attachments_of(replied or item["external_reply"])):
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
        may_be_a_piece = message.album or item["text"]
        return replace(message, addressed=False) if may_be_a_piece else None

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


def _address(item: Json) -> Address | None:
    if not (chat_id := item["chat"]["id"].integer):
        return None
    business = item["business_connection_id"].id
    chat = f"telegram:{business}/{chat_id}" if business else f"telegram:{chat_id}"
    topic = _topic(item) if item["is_topic_message"] else None
    route = {"chat": chat_id, "topic": topic, "business": business or None}
    # A channel's direct messages are one chat, with a topic for each person who writes.
    if direct_topic := item["direct_messages_topic"]["topic_id"].integer:
        route["direct_topic"] = direct_topic
    in_group = item["chat"]["type"].text != "private" and not direct_topic
    return Address("telegram", _conversation(chat, direct_topic or topic), chat, in_group, route)


def _is_staff(author: Json, item: Json) -> bool:
    """A business chat and a channel's direct messages each have one customer, and our side."""
    is_business = item["business_connection_id"]
    customer = item["chat"] if is_business else item["direct_messages_topic"]["user"]
    return bool(customer) and customer["id"].id != author["id"].id


def _bare_message(address: Address, message_id: str, author: Json) -> Message:
    return Message(
        channel="telegram",
        id=message_id,
        conversation=address.conversation,
        chat=address.chat,
        sender=author["id"].id,
        sender_name=content.name_of(author),
        in_group=address.in_group,
        route=address.route,
    )


def _tap(query: Json) -> Message | None:
    under, user, data = query["message"], query["from"], query["data"].id
    address, label = _address(under), label_of(under, data)
    if not (address and query["id"].id and user["id"].id) or _is_staff(user, under):
        return None
    # The turn judges Driplet's own buttons. Any other counts only while the message has it.
    if not (data.startswith(ID_PREFIX) or (data and label)):
        return None
    message = replace(
        _bare_message(address, f"tap-{query['id'].id}", user),
        text=label,
        route={**address.route, "lasting_rows": lasting_rows(under)},
        locale=user["language_code"].id,
        raw=query.value,
    )
    return as_tap(message, data, under["message_id"].id)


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
