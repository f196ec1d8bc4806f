"""The WhatsApp Cloud API. Messages cannot be edited, so a reply goes out in a few chunks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from driplet.channels import calls
from driplet.channels import whatsapp_forms as forms
from driplet.channels.base import Incoming
from driplet.channels.downloads import FileHosts
from driplet.channels.inbound import Json, as_tap, in_words, with_command
from driplet.channels.meta import (
    MEANINGS,
    REPLY_WINDOW,
    USER_REFUSED,
    WAITS,
    MetaChannel,
    NotOnAllowList,
)
from driplet.channels.phones import as_written
from driplet.channels.whatsapp_content import with_content_of
from driplet.chat.attachment import too_large
from driplet.chat.buttons import ID_PREFIX
from driplet.chat.errors import MarkupRefused, Refused
from driplet.chat.file import File
from driplet.chat.incoming import Address, Handover, Message, SendReport, Undelivered
from driplet.chat.target import CallLimit, Capabilities, Outgoing

_GROUP = "group/"
_FILE_HOSTS = ("fbsbx.com", "fbcdn.net")


class WhatsAppChannel(MetaChannel):
    title = "WhatsApp"
    token_setting = "WHATSAPP_ACCESS_TOKEN"
    subject = "whatsapp_business_account"

    def _read(self, entry: Json) -> Iterator[tuple[Json, Incoming | None]]:
        for change in entry["changes"]:
            value = change["value"]
            number = value["metadata"]["phone_number_id"].id
            if change["field"].text not in ("messages", "smb_message_echoes") or not number:
                continue
            names = {
                contact[key].id: contact["profile"]["name"].text
                for contact in value["contacts"]
                for key in ("wa_id", "user_id")
            }
            ids = {each["wa_id"].id: each["user_id"].id for each in value["contacts"]}
            yield from ((item, _message(item, number, names)) for item in value["messages"])
            yield from ((item, _handover(item, number, ids)) for item in value["message_echoes"])
            yield from ((status, _report(status, number)) for status in value["statuses"])

    def target(self, address: Address) -> WhatsAppChat:
        return WhatsAppChat(self, address)

    async def download(self, source: str, max_bytes: int) -> bytes:
        media = await self.call(source)
        if media["file_size"].number > max_bytes:
            raise too_large(max_bytes)
        hosts = FileHosts(self._http, self.title, _FILE_HOSTS, self._url, self._headers)
        return await hosts.read(media["url"].text, max_bytes)


class WhatsAppChat:
    capabilities = Capabilities(
        max_text_length=4096,
        length_unit="utf16",
        format="whatsapp",
        billed=True,
        max_chunks=3,
        answer_seconds=calls.ANSWER_SECONDS,
        reports_sends=True,
        quotes_by_id=True,
        files=forms.FILE_LIMITS,
        max_buttons=forms.MAX_ROWS,
        max_label_length=forms.MAX_ROW_TITLE,
        reply_window=REPLY_WINDOW,
        takes_templates=True,
        # Meta allows one message per 6 s to a user, and lends a burst against the future.
        # This keeps that average, and borrows nearly all of its 45, so that a chat rarely waits.
        limits=(CallLimit(40, 240, ("send",)), CallLimit(80, 1, ("send",), scope="bot")),
    )

    def __init__(self, channel: WhatsAppChannel, address: Address) -> None:
        self._channel = channel
        self._address = address
        self.capabilities = replace(self.capabilities, account=address.route["number"])
        self._asked = None if address.unprompted else address.route.get("asked")
        if address.in_group:  # Groups have no interactive messages.
            self.capabilities = replace(self.capabilities, max_buttons=0)

    async def send(self, message: Outgoing) -> str:
        if message.file:
            return await self._send_file(message.file, message)
        if message.template:
            return await self._send({"type": "template", "template": message.template}, message.tag)
        return await self._send(forms.text_fields(message), message.tag)

    async def _send_file(self, file: File, message: Outgoing) -> str:
        refusal = Refused(f"WhatsApp does not take this file as {file.media_type}")
        for kind, media_type in forms.file_forms(file):
            try:
                media_id = await self._channel.upload(
                    self._address.route["number"],
                    "media",
                    body={"messaging_product": "whatsapp", "type": media_type},
                    file=calls.Upload("file", file.name, file.data, media_type),
                )
                media = {"id": media_id, "filename": file.name if kind == "document" else None}
                return await self._send({"type": kind, kind: media}, message.tag)
            except MarkupRefused as error:
                refusal = error
        raise refusal

    async def _send(self, content: Mapping[str, Any], tag: str) -> str:
        # Comes back in each status, which may name the user by another id.
        mark = {"biz_opaque_callback_data": f"{self._address.conversation} {tag}".rstrip()}
        sent = await self._post(calls.merged(mark, content, self._address.route["address"]))
        return sent["messages"].first["id"].id

    async def typing(self) -> None:
        # The indicator is part of the read receipt for a user's message.
        if self._asked:
            receipt = {"status": "read", "message_id": self._asked}
            await self._post({**receipt, "typing_indicator": {"type": "text"}})

    async def ping(self) -> None:
        await self._channel.ping(self.typing if self._asked else None)

    async def _post(self, fields: dict[str, object]) -> Json:
        body = {"messaging_product": "whatsapp", **fields}
        path = (self._address.route["number"], "messages")
        try:
            return await self._channel.call(*path, body=body)
        except NotOnAllowList:
            to = str(body.get("to", ""))
            if not to.startswith("+") or (written := f"+{as_written(to)}") == to:
                raise
        return await self._channel.call(*path, body=body | {"to": written})


def address_of(number: str, party: str, *, group: bool, asked: str | None) -> Address:
    """For a chat that no webhook has named."""
    party = _GROUP + party if group else party
    chat = _conversation(number, party)
    return Address("whatsapp", chat, chat, group, {**_route(number, party, ""), "asked": asked})


def _conversation(number: str, party: str) -> str:
    return f"whatsapp:{number}/{party}"


def _route(number: str, party: str, phone: str) -> dict[str, object]:
    """`party` is the group or user that the conversation is named after."""
    user = phone or party
    if party.startswith(_GROUP):
        address = {"recipient_type": "group", "to": party.removeprefix(_GROUP)}
    elif "." in user:  # A business-scoped id. In `to` it would be accepted and never delivered.
        address = {"recipient_type": "individual", "recipient": user}
    else:  # Without the plus, Meta may put our own country code in front.
        address = {"recipient_type": "individual", "to": "+" + user.lstrip("+")}
    return {"number": number, "address": address}


def _message(item: Json, number: str, names: dict[str, str]) -> Message | None:
    # A user with a username may have no phone number, or show it only later.
    phone, group = item["from"].id, item["group_id"].id
    user = item["from_user_id"].id or phone
    if not (user and item["id"].id):
        return None
    party = _GROUP + group if group else user
    conversation = _conversation(number, party)
    message = Message(
        channel="whatsapp",
        id=item["id"].id,
        conversation=conversation,
        chat=conversation,
        sender=user,
        sender_name=names.get(user) or names.get(phone or user, ""),
        in_group=bool(group),
        sent_at=item["timestamp"].number,
        route={**_route(number, party, phone), "asked": item["id"].id, "phone": phone},
        raw=item.value,
    )
    read = with_content_of(item, message)
    choice = item["interactive"]["button_reply"] or item["interactive"]["list_reply"]
    if read and (button := choice["id"].id or item["button"]["payload"].id):
        # A tap quotes its message, which the transcript has if Driplet offered the button.
        read = replace(read, quoted_id="") if button.startswith(ID_PREFIX) else read
        return as_tap(read, button, item["context"]["id"].id)
    return read and with_command(read)


def _handover(echo: Json, number: str, user_ids: dict[str, str]) -> Handover | None:
    """Only what staff send from the Business app is echoed."""
    phone = echo["to"].id
    # The conversation is named after the business-scoped id wherever there is one.
    user = echo["to_user_id"].id or user_ids.get(phone) or phone
    if not (user and echo["id"].id):
        return None
    chat = _conversation(number, user)
    route = _route(number, user, phone)
    read = with_content_of(echo, Message("whatsapp", echo["id"].id, chat, chat, "", route=route))
    return Handover(read.address, read.id, in_words(read)) if read else None


def _report(status: Json, number: str) -> SendReport | Undelivered | None:
    """Of a message's receipts only the first, "sent", is used, so that the others cost nothing."""
    kind, message_id = status["status"].text, status["id"].id
    conversation, _, tag = status["biz_opaque_callback_data"].id.partition(" ")
    ours = conversation.startswith(_conversation(number, ""))
    if kind == "sent" and ours and tag and message_id:
        return SendReport(conversation, tag, message_id)
    recipient = status["recipient_id"].id
    group = _GROUP + recipient if status["recipient_type"].text == "group" else ""
    party = conversation.removeprefix(_conversation(number, "")) if ours else ""
    party = party or group or status["recipient_user_id"].id or recipient
    if kind != "failed" or not (party and message_id):
        return None
    code, chat = status["errors"].first["code"].integer or 0, _conversation(number, party)
    return Undelivered(
        Address("whatsapp", chat, chat, party.startswith(_GROUP), _route(number, party, recipient)),
        f"failed:{message_id}",
        message_id,
        " ".join(filter(None, (str(code or "unknown"), MEANINGS.get(code)))),
        WAITS.get(code),
        by_user=code in USER_REFUSED,
        surely_ours=ours,
    )
