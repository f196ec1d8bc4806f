"""A Telegram chat as a `StreamTarget`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from driplet.channels.calls import ANSWER_SECONDS, Upload, merged
from driplet.channels.inbound import Json
from driplet.channels.telegram_errors import Migrated
from driplet.channels.telegram_keyboard import with_buttons
from driplet.chat.errors import MessageGone, Refused, RefusedByUser
from driplet.chat.file import File, FileLimit
from driplet.chat.incoming import Address
from driplet.chat.target import CallLimit, Capabilities, Outgoing

_WHOLE_BOT = CallLimit(30, 1, scope="bot")
_PRIVATE = Capabilities(
    streaming="draft",
    max_text_length=4096,
    format="telegram",
    typing_interval=4.5,
    answer_seconds=ANSWER_SECONDS,
    files=(FileLimit(50 * 10**6),),
    max_buttons=100,
    max_label_length=64,
    limits=(
        CallLimit(20, 5, ("draft", "typing")),
        CallLimit(40, 30, ("draft", "typing")),
        CallLimit(3, 3),
        _WHOLE_BOT,
    ),
)
_BUSINESS = replace(_PRIVATE, streaming="edit", reply_window=24 * 3600)
_GROUP = replace(
    _PRIVATE,
    streaming="edit",
    limits=(CallLimit(5, 5), CallLimit(20, 60, ("send", "edit", "typing")), _WHOLE_BOT),
)
# Groups ration rich calls that add more than about 2,100 characters.
_HEAVY = (CallLimit(1, 5, min_added=2000), CallLimit(5, 60, min_added=2000))
_NO_LINK_PREVIEW = {"link_preview_options": {"is_disabled": True}}
# The send options that an edit accepts, and would undo if it left them out.
_EDIT_OPTIONS = ("link_preview_options", "reply_markup")
_PHOTO_TYPES = ("image/jpeg", "image/png", "image/webp")
_MAX_PHOTO_BYTES = 10 * 10**6


class BotApi(Protocol):
    async def __call__(
        self, method: str, params: Mapping[str, Any], *, upload: Upload | None = None
    ) -> Any: ...


class TelegramChat:
    """Message ids start anew when a group migrates, so later ones are "<new chat>:<id>"."""

    def __init__(self, call: BotApi, address: Address, *, rich: bool) -> None:
        self._call = call
        self._chat = int(address.route["chat"])
        self._migrated_to: int | None = None
        self._lasting_rows = address.route.get("lasting_rows", "[]")
        direct_topic = address.route.get("direct_topic")
        self._topic = {
            "message_thread_id": address.route.get("topic"),
            "direct_messages_topic_id": direct_topic,
        }
        business = address.route.get("business")
        self._business = {"business_connection_id": business} if business else {}
        self.capabilities = _GROUP if address.in_group else _BUSINESS if business else _PRIVATE
        if direct_topic:  # To Telegram it is a group, so it takes no drafts.
            self.capabilities = _GROUP
        if rich:
            self.capabilities = replace(
                self.capabilities,
                format="telegram_rich",
                max_text_length=32768,
                limits=self.capabilities.limits + (_HEAVY if address.in_group else ()),
                fallback=self.capabilities,
            )

    async def send(self, message: Outgoing) -> str:
        fields = dict(message.options)
        if fields.get("reply_parameters"):
            # Otherwise a user who deletes the question would cost us the answer.
            fields = merged({"reply_parameters": {"allow_sending_without_reply": True}}, fields)
        if message.file:
            sent = await self._send_file(message.file, fields)
        else:
            method = "sendRichMessage" if _is_rich(message) else "sendMessage"
            sent = await self._post(method, _text_fields(message, fields))
        return (f"{self._migrated_to}:" if self._migrated_to else "") + sent["message_id"].id

    async def _send_file(self, file: File, fields: Mapping[str, Any]) -> Json:
        if file.media_type in _PHOTO_TYPES and len(file.data) <= _MAX_PHOTO_BYTES:
            try:
                return await self._post("sendPhoto", fields, Upload.of("photo", file))
            except RefusedByUser:
                raise
            except Refused:  # Too long or wide for a photo, or a group that allows none.
                pass
        return await self._post("sendDocument", fields, Upload.of("document", file))

    async def edit(self, message_id: str, message: Outgoing) -> None:
        options = {k: value for k, value in message.sent_with.items() if k in _EDIT_OPTIONS}
        fields = _text_fields(message, options) | self._locate(message_id)
        try:
            await self._call("editMessageText", fields | self._business)
        except Migrated as moved:
            self._migrated_to = moved.chat_id
            raise MessageGone(str(moved)) from None

    async def remove_buttons(self, message_id: str) -> None:
        markup = {"reply_markup": {"inline_keyboard": json.loads(self._lasting_rows)}}
        fields = markup | self._locate(message_id) | self._business
        with suppress(Migrated, MessageGone):
            await self._call("editMessageReplyMarkup", fields)

    async def delete(self, message_id: str) -> None:
        place = self._locate(message_id)
        with suppress(Migrated, MessageGone):
            if self._business:
                ids = {"message_ids": [place["message_id"]]}
                await self._call("deleteBusinessMessages", self._business | ids)
            else:
                await self._call("deleteMessage", place)

    async def draft(self, message: Outgoing) -> None:
        fields = {
            "draft_id": message.stream_id,
            "can_stop": message.can_stop or None,
            "keep_on_stop": message.keep_on_stop,
        }
        method = "sendRichMessageDraft" if _is_rich(message) else "sendMessageDraft"
        await self._post(method, merged(message.options, merged(fields), _content(message)))

    async def typing(self) -> None:
        if not self._topic["direct_messages_topic_id"]:  # There Telegram refuses it.
            await self._post("sendChatAction", {"action": "typing"})

    async def ping(self) -> None:
        await (
            self._call("getMe", {}) if self._topic["direct_messages_topic_id"] else self.typing()
        )

    async def _post(
        self, method: str, fields: Mapping[str, Any], upload: Upload | None = None
    ) -> Json:
        fields = merged(fields, self._topic, self._business)
        if self._migrated_to is None:
            try:
                return Json(
                    await self._call(method, fields | {"chat_id": self._chat}, upload=upload)
                )
            except Migrated as moved:
                self._migrated_to = moved.chat_id
        # The quoted message stayed behind, and its id now means another one.
        changes = {"chat_id": self._migrated_to, "reply_parameters": None}
        return Json(await self._call(method, merged(fields, changes), upload=upload))

    def _locate(self, message_id: str) -> dict[str, int]:
        chat, _, number = message_id.rpartition(":")
        return {"chat_id": int(chat or self._chat), "message_id": int(number)}


def _is_rich(message: Outgoing) -> bool:
    return message.format == "telegram_rich"


def _text_fields(message: Outgoing, options: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {} if _is_rich(message) else _NO_LINK_PREVIEW
    return with_buttons(merged(defaults, options, _content(message)), message.buttons)


def _content(message: Outgoing) -> dict[str, Any]:
    if _is_rich(message):
        return {"rich_message": message.rich}
    # With a `parse_mode`, Telegram would read the text as markup and ignore the entities.
    entities = [dict(entity) for entity in message.entities]
    return {"text": message.text, "entities": entities or None, "parse_mode": None}
