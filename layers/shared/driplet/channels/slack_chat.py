"""A Slack conversation as a target: posts, edits, buttons and files."""

import html
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from driplet.channels import calls
from driplet.channels.inbound import Json, encodable
from driplet.channels.slack_api import SlackApi
from driplet.channels.slack_files import share_file
from driplet.chat.buttons import Button
from driplet.chat.errors import MessageGone
from driplet.chat.file import MAX_SENT_BYTES, FileLimit
from driplet.chat.incoming import Address
from driplet.chat.target import CallLimit, Capabilities, Outgoing

# Slack's reference says characters, but an edit is refused beyond this many bytes.
_MAX_BYTES = 4000
_MAX_SECTION_LENGTH = 3000
_BUTTONS_BLOCK = "driplet-buttons"
_REFERENCE_START = re.compile(r"<(?=[!@#]|[\w+.-]+:)")
# Stops Slack from turning a bare "@channel" into a mention.
_NO_PINGS = {"parse": "none", "link_names": False}

_CAPABILITIES = Capabilities(
    streaming="edit",
    max_text_length=_MAX_BYTES,
    max_text_bytes=_MAX_BYTES,
    format="slack",
    answer_seconds=calls.ANSWER_SECONDS,
    limits=(
        # One a second, of which Slack allows a short burst.
        CallLimit(3, 3, ("send", "start")),
        CallLimit(50, 60, ("edit",), scope="bot"),
        CallLimit(50, 60, ("delete",), scope="bot"),
        CallLimit(20, 60, ("start",), scope="bot"),
        CallLimit(100, 60, ("append",), scope="bot"),
        CallLimit(20, 60, ("stop",), scope="bot"),
        # Slack's 600 a minute, in a shorter window, which takes less room in the table.
        CallLimit(100, 10, ("typing",), scope="bot"),
    ),
    # The status line lasts two minutes.
    typing_interval=100,
    files=(FileLimit(MAX_SENT_BYTES),),
    max_buttons=25,
    max_label_length=75,
)


class SlackChat:
    def __init__(self, api: SlackApi, address: Address) -> None:
        self._api = api
        self._channel = address.route["channel"]
        self._thread = address.route["thread"] or None
        # The key of the chat is "slack:<team>/<channel>".
        team = address.chat.partition(":")[2].partition("/")[0]
        self.capabilities = replace(_CAPABILITIES, account=team)

    async def send(self, message: Outgoing) -> str | None:
        if message.file:
            return await share_file(self._api, message.file, self._channel, self._thread)
        defaults = {
            "thread_ts": self._thread,
            "unfurl_links": False,
            "unfurl_media": False,
            "mrkdwn": message.format != "plain",
        }
        fields = calls.merged(defaults, message.options, self._content(message, message.options))
        return (await self._api.call("chat.postMessage", fields))["ts"].id

    async def edit(self, message_id: str, message: Outgoing) -> None:
        # Blocks that an edit does not name would stay, and show in place of its text.
        fields = {"ts": message_id, "blocks": message.sent_with.get("blocks") or []}
        await self._api.call("chat.update", fields | self._content(message, message.sent_with))

    async def delete(self, message_id: str) -> None:
        with suppress(MessageGone):
            await self._api.call("chat.delete", {"channel": self._channel, "ts": message_id})

    async def remove_buttons(self, message_id: str) -> None:
        """An edit replaces the whole message, so the rest of it is read back first."""
        span = {"oldest": message_id, "latest": message_id, "inclusive": "true"}
        query = {"channel": self._channel, "ts": self._thread or message_id, **span}
        posts = (await self._api.get("conversations.replies", query))["messages"]
        for post in (post for post in posts if post["ts"].id == message_id):
            fields = {
                "channel": self._channel,
                "ts": message_id,
                # Only a message whose blocks show in its place can have a longer text.
                "text": post["text"].text.encode()[:_MAX_BYTES].decode(errors="ignore"),
                "blocks": [block.value for block in post["blocks"] if not _are_buttons(block)],
                "attachments": [
                    each.value
                    for each in post["attachments"]
                    if not _are_buttons(each["blocks"].first)
                ],
            }
            with suppress(MessageGone):
                await self._api.call("chat.update", fields | _NO_PINGS)

    async def ping(self) -> None:
        await self._api.call("auth.test")

    def _content(self, message: Outgoing, options: Mapping[str, Any]) -> dict[str, Any]:
        text = _inert(message.text) if message.format == "plain" else message.text
        buttons = _layout_with_buttons(message, options) if message.buttons else {}
        return {"channel": self._channel, "text": text, **_NO_PINGS, **buttons}


def buttons_block(buttons: Sequence[Button]) -> dict[str, Any]:
    elements = [
        {"type": "button", "action_id": button.id, "text": _plain_text(button.label)}
        for button in buttons
    ]
    return {"type": "actions", "block_id": _BUTTONS_BLOCK, "elements": elements}


def _are_buttons(block: Json) -> bool:
    return block["block_id"].text == _BUTTONS_BLOCK


def _layout_with_buttons(message: Outgoing, options: Mapping[str, Any]) -> dict[str, Any]:
    """Beside blocks, text shows only as a block. Where it cannot, the buttons are attached."""
    buttons = buttons_block(message.buttons)
    if options.get("blocks") or calls.utf16_length(message.text) > _MAX_SECTION_LENGTH:
        return {"attachments": [*options.get("attachments", ()), {"blocks": [buttons]}]}
    # Without `verbatim`, a section makes a mention of "@channel".
    mrkdwn = {"type": "mrkdwn", "text": message.text, "verbatim": True}
    text = _plain_text(message.text) if message.format == "plain" else mrkdwn
    return {"blocks": [{"type": "section", "text": text, "expand": True}, buttons]}


def _plain_text(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text, "emoji": False}


def _inert(text: str) -> str:
    """Plain text that cannot ping. Where escapes would not fit, `<@U1>` becomes `[@U1>`."""
    escaped = html.escape(text, quote=False)
    fits = len(encodable(escaped).encode()) <= _MAX_BYTES
    return escaped if fits else _REFERENCE_START.sub("[", text)
