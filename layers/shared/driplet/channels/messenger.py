"""Messenger and Instagram, which share one API. Replies are plain text, in chunks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from driplet.channels.calls import ANSWER_SECONDS, merged
from driplet.channels.downloads import FileHosts
from driplet.channels.inbound import Json, with_command
from driplet.channels.messenger_content import with_content_of
from driplet.channels.meta import MetaChannel
from driplet.chat.incoming import Address, Message, SendReport
from driplet.chat.target import CallLimit, Capabilities, Outgoing

# Tells our echoes from those of other apps.
_TAG_START = "driplet:"
_FILE_HOSTS = ("fbcdn.net", "fbsbx.com", "cdninstagram.com")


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
        limits=(CallLimit(300, 1, ("send",), scope="bot"),),
    )

    def _read(self, entry: Json) -> Iterator[Message | SendReport | None]:
        # Users' messages under "standby" belong to another app.
        yield from map(self._message, entry["messaging"])
        yield from map(self._echo, [*entry["messaging"], *entry["standby"]])

    def _echo(self, item: Json) -> SendReport | None:
        content, user = item["message"], item["recipient"]["id"].id
        before, _, tag = content["metadata"].id.partition(_TAG_START)
        if before or not (content["is_echo"] and tag and user and content["mid"].id):
            return None
        return SendReport(f"{self.title.lower()}:{user}", tag, content["mid"].id)

    def _message(self, item: Json) -> Message | None:
        content, user = item["message"], item["sender"]["id"].id
        message_id = content["mid"].id or item["postback"]["mid"].id
        if not content and (time := item["timestamp"].id):  # A referral has no id of its own.
            message_id = message_id or f"at-{time}"
        if content["is_echo"] or content["is_deleted"] or not (user and message_id):
            return None
        channel = self.title.lower()
        message = Message(
            channel=channel,
            id=message_id,
            conversation=f"{channel}:{user}",
            chat=f"{channel}:{user}",
            sender=user,
            sent_at=item["timestamp"].number / 1000,
            raw=item.value,
        )
        read = with_content_of(item, message)
        return read and with_command(read)

    def target(self, address: Address) -> MessengerChat:
        return MessengerChat(self, address.chat.partition(":")[2])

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
        reports_sends=False,  # Its echoes carry no metadata.
    )


class MessengerChat:
    def __init__(self, channel: MessengerChannel, user: str) -> None:
        self.capabilities = channel.capabilities
        self._channel = channel
        self._recipient = {"recipient": {"id": user}}

    async def send(self, message: Outgoing) -> str:
        content = {"message": {"text": message.text}}
        tagged = message.tag and self.capabilities.reports_sends
        tag = {"message": {"metadata": _TAG_START + message.tag}} if tagged else {}
        body = merged(
            {"messaging_type": "RESPONSE"}, tag, message.options, self._recipient, content
        )
        return (await self._channel.call("me", "messages", body=body))["message_id"].id

    async def typing(self) -> None:
        body = {**self._recipient, "sender_action": "typing_on"}
        await self._channel.call("me", "messages", body=body)

    async def ping(self) -> None:
        await self._channel.ping(self.typing)
