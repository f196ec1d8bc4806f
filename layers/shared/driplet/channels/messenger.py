"""Messenger and Instagram, which share one API. Replies are plain text, in chunks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from driplet.channels.base import Incoming
from driplet.channels.calls import ANSWER_SECONDS, Upload, merged
from driplet.channels.downloads import FileHosts
from driplet.channels.inbound import Json, as_tap, in_words, with_command
from driplet.channels.messenger_content import with_content_of
from driplet.channels.meta import REPLY_WINDOW, MetaChannel, is_facebook_token
from driplet.chat.errors import MarkupRefused
from driplet.chat.file import File, FileLimit
from driplet.chat.incoming import Address, Handover, Message, SendReport
from driplet.chat.target import CallLimit, Capabilities, Outgoing

# Tells our echoes from those of staff and of other apps.
_TAG_START = "driplet:"
# The apps that stand for the Page's inbox and for Instagram's.
_INBOXES = ("263902037430900", "1217981644879628")
_FILE_HOSTS = ("fbcdn.net", "fbsbx.com", "cdninstagram.com")
_MAX_PICTURE_BYTES, _MAX_FILE_BYTES = 8 * 10**6, 25 * 10**6
_PICTURES = ("image/jpeg", "image/png", "image/gif")
_INSTAGRAM_RECORDINGS = ("audio/aac", "audio/mp4", "audio/wav", "video/mp4", "video/quicktime")


class MessengerChannel(MetaChannel):
    title = "Messenger"
    token_setting = "MESSENGER_ACCESS_TOKEN"
    subject = "page"
    capabilities = Capabilities(
        max_text_length=2000,
        length_unit="utf16",
        answer_seconds=ANSWER_SECONDS,
        reports_sends=True,
        quotes_by_id=True,
        rationed=True,
        limits=(CallLimit(300, 1, ("send",), scope="bot"),),
        files=(FileLimit(_MAX_FILE_BYTES),),
        max_buttons=13,
        max_label_length=20,
        reply_window=REPLY_WINDOW,
        takes_templates=True,
    )

    def _read(self, entry: Json) -> Iterator[tuple[Json, Incoming | None]]:
        for item in entry["messaging"]:
            yield item, self._echo(item) or self._change_of_owner(item) or self._message(item)
        for item in entry["standby"]:
            yield item, self._echo(item)
            # Another app has the thread, so the bot is paused, and only keeps what is said.
            if message := self._message(item):
                yield item, Handover(message.address, f"standby:{message.id}")
                yield item, message

    def _bare_message(self, user: Json, message_id: str) -> Message | None:
        channel = self.title.lower()
        chat = f"{channel}:{user['id'].id}"
        known = user["id"].id and message_id
        return Message(channel, message_id, chat, chat, user["id"].id) if known else None

    def _echo(self, item: Json) -> SendReport | Handover | None:
        content = item["message"]
        echo = self._bare_message(item["recipient"], content["mid"].id)
        if not (echo and content["is_echo"]) or content["is_deleted"]:
            return None
        if (mark := content["metadata"].text).startswith(_TAG_START):
            tag = Json(mark.removeprefix(_TAG_START).partition(" ")[0]).id
            return SendReport(echo.conversation, tag, echo.id) if tag else None
        # Nobody types a template. It is an ad's greeting, or some other automation's.
        if content["attachments"].first["type"].text == "template":
            return None
        read = with_content_of(item, echo)
        own_text = content["text"].text if self.capabilities.echoes_unmarked else None
        return Handover(read.address, read.id, in_words(read), echo_of=own_text) if read else None

    def _change_of_owner(self, item: Json) -> Handover | None:
        """The app that is given the thread hears of it, as does the one that it is taken from."""
        passed, time = item["pass_thread_control"], item["timestamp"].id
        notice = self._bare_message(item["sender"], f"owner-{time}")
        if not (notice and (passed or item["take_thread_control"])):
            return None
        is_ours = passed and passed["new_owner_app_id"].id not in _INBOXES
        return Handover(notice.address, notice.id, seconds=0 if is_ours else None)

    def _message(self, item: Json) -> Message | None:
        content, postback = item["message"], item["postback"]
        message_id = content["mid"].id or postback["mid"].id
        if not content and (time := item["timestamp"].id):  # A referral has no id of its own.
            message_id = message_id or f"at-{time}"
        message = self._bare_message(item["sender"], message_id)
        if content["is_echo"] or content["is_deleted"] or not message:
            return None
        message = replace(message, sent_at=item["timestamp"].number / 1000, raw=item.value)
        read = with_content_of(item, message)
        if read and (button := content["quick_reply"]["payload"].id or postback["payload"].id):
            return as_tap(read, button, "")
        return read and with_command(read)

    def target(self, address: Address) -> MessengerChat:
        return MessengerChat(self, address)

    async def attachment(self, file: File) -> dict[str, Any]:
        """Uploads the file, and returns what a message names it by."""
        if file.media_type in _PICTURES and len(file.data) <= _MAX_PICTURE_BYTES:
            with suppress(MarkupRefused):
                return await self._upload_as("image", file)
        return await self._upload_as("file", file)

    async def _upload_as(self, kind: str, file: File, **fields: str) -> dict[str, Any]:
        body = {"message": {"attachment": {"type": kind, "payload": {"is_reusable": True}}}}
        file_id = await self.upload(
            "me", "message_attachments", body=body | fields, file=Upload.of("filedata", file)
        )
        return {"type": kind, "payload": {"attachment_id": file_id}}

    async def download(self, source: str, max_bytes: int) -> bytes:
        hosts = FileHosts(self._http, self.title, _FILE_HOSTS, self._url)
        return await hosts.read(source, max_bytes)


class InstagramChannel(MessengerChannel):
    title = "Instagram"
    token_setting = "INSTAGRAM_ACCESS_TOKEN"
    subject = "instagram"
    url_setting = "INSTAGRAM_API_URL"
    default_url = "https://graph.instagram.com"
    secret_setting = "INSTAGRAM_APP_SECRET"
    capabilities = replace(
        MessengerChannel.capabilities,
        max_text_length=1000,
        max_text_bytes=1000,
        limits=(CallLimit(100, 1, ("send",), scope="bot"),),
        # Its echoes carry no metadata.
        reports_sends=False,
        echoes_unmarked=True,
        takes_templates=False,
        files=(
            FileLimit(_MAX_PICTURE_BYTES, ("image/jpeg", "image/png")),
            FileLimit(_MAX_FILE_BYTES, ("application/pdf", *_INSTAGRAM_RECORDINGS)),
        ),
    )

    async def attachment(self, file: File) -> dict[str, Any]:
        """Only a PDF can be a "file" here."""
        kind = file.media_type.partition("/")[0].replace("application", "file")
        by_page = {"platform": "instagram"} if is_facebook_token(self._token) else {}
        return await self._upload_as(kind, file, **by_page)


class MessengerChat:
    def __init__(self, channel: MessengerChannel, address: Address) -> None:
        self.capabilities = channel.capabilities
        self._channel = channel
        self._recipient = {"recipient": {"id": address.chat.partition(":")[2]}}
        self._purpose = "UPDATE" if address.unprompted else "RESPONSE"

    async def send(self, message: Outgoing) -> str:
        content: dict[str, Any] = {"text": message.text}
        if message.file:
            content = {"attachment": await self._channel.attachment(message.file)}
        elif message.template:
            content = {"template": message.template}
        own = message.options.get("message", {})
        if buttons := message.buttons:
            replies = ({"content_type": "text", "title": b.label, "payload": b.id} for b in buttons)
            content["quick_replies"] = [*own.get("quick_replies", ()), *replies]
        if self.capabilities.reports_sends:
            content["metadata"] = f"{_TAG_START}{message.tag} {own.get('metadata', '')}".rstrip()
        purpose = {"messaging_type": "UTILITY" if message.template else self._purpose}
        body = merged(purpose, message.options, self._recipient, {"message": content})
        return (await self._channel.call("me", "messages", body=body))["message_id"].id

    async def typing(self) -> None:
        body = {**self._recipient, "sender_action": "typing_on"}
        await self._channel.call("me", "messages", body=body)

    async def ping(self) -> None:
        await self._channel.ping(self.typing)
