"""A scripted platform, and one well-formed webhook for each channel."""

import json
import struct
import zlib

import httpx
from nacl.signing import SigningKey

from driplet.channels.registry import open_channel

DISCORD_KEY = SigningKey(bytes(range(32)))
SETTINGS = {
    "TELEGRAM_BOT_TOKEN": "111:SECRET-telegram",
    "TELEGRAM_WEBHOOK_SECRET": "hook-secret",
    "META_APP_SECRET": "app-secret",
    "META_VERIFY_TOKEN": "verify-token",
    "WHATSAPP_ACCESS_TOKEN": "SECRET-whatsapp",
    "MESSENGER_ACCESS_TOKEN": "SECRET-messenger",
    "INSTAGRAM_ACCESS_TOKEN": "SECRET-instagram",
    "DISCORD_PUBLIC_KEY": DISCORD_KEY.verify_key.encode().hex(),
    "SLACK_BOT_TOKEN": "SECRET-slack",
    "SLACK_SIGNING_SECRET": "signing-secret",
}
JPEG = b"\xff\xd8\xff" + bytes(97)
# Reads as success on every platform.
_ACCEPTED = {
    "ok": True,
    "result": {"message_id": 70, "username": "Drip_bot"},
    "messages": [{"id": "wamid.OUT"}],
    "message_id": "m_out",
    "id": "900",
    "ts": "1700000009.000100",
}


def png(width=2, height=2, *, grey=False):
    def chunk(content):
        size, checksum = len(content) - 4, zlib.crc32(content)
        return size.to_bytes(4) + content + checksum.to_bytes(4)

    header = struct.pack(">IIBBBBB", width, height, 8, 0 if grey else 2, 0, 0, 0)
    pixels = zlib.compress(bytes((1 + width * (1 if grey else 3)) * height))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, (b"IHDR" + header, b"IDAT" + pixels, b"IEND"))
    )


class Rig:
    """A channel whose calls get the scripted answers, and then success. Nothing opens a socket."""

    def __init__(self, name, **settings):
        self.requests = []
        self.script = []
        self.client = httpx.AsyncClient(transport=httpx.MockTransport(self._answer))
        self.channel = open_channel(name, SETTINGS | settings, lambda: self.client)

    async def _answer(self, request):
        self.requests.append(request)
        step = self.script.pop(0) if self.script else httpx.Response(200, json=_ACCEPTED)
        return await step(request) if callable(step) else step

    def answer(self, status, body=None, **fields):
        self.script.append(httpx.Response(status, json=body, **fields))

    async def events(self, payload):
        return list((await self.channel.parse(payload)).events)

    async def message(self, payload):
        (message,) = await self.events(payload)
        return message

    async def target(self, payload):
        return self.channel.target((await self.message(payload)).address)

    @property
    def body(self):
        return json.loads(self.requests[-1].content)

    @property
    def calls(self):
        return [f"{r.method} {r.url.raw_path.decode().rpartition('/')[2]}" for r in self.requests]


def telegram_update(text="hi", *, key="message", **fields):
    message = {
        "message_id": 5,
        "date": 1700000000,
        "chat": {"id": 42, "type": "private"},
        "from": {"id": 42, "is_bot": False, "first_name": "A", "last_name": "B"},
        "text": text,
    }
    return {"update_id": 1, key: message | fields}


def whatsapp_item(text="hi", **fields):
    return {
        "from": "15550002222",
        "from_user_id": "US.7",
        "id": "wamid.IN",
        "timestamp": "1700000000",
        "type": "text",
        "text": {"body": text},
    } | fields


def whatsapp_batch(*messages, statuses=(), number="100"):
    value = {
        "metadata": {"phone_number_id": number},
        "contacts": [{"profile": {"name": "A"}, "user_id": "US.7"}],
        "messages": list(messages),
        "statuses": list(statuses),
    }
    entry = {"id": "1", "changes": [{"field": "messages", "value": value}]}
    return {"object": "whatsapp_business_account", "entry": [entry]}


def messenger_batch(text="hi", *, subject="page", **fields):
    item = {
        "sender": {"id": "7"},
        "timestamp": 1700000000000,
        "message": {"mid": "m_in", "text": text} | fields,
    }
    return {"object": subject, "entry": [{"id": "1", "messaging": [item]}]}


def discord_command(text="hi", *, name="ask", **fields):
    return {
        "type": 2,
        "id": "800",
        "application_id": "10",
        "token": "SECRET-discord",
        "channel_id": "20",
        "guild_id": "30",
        "member": {"user": {"id": "7", "username": "a"}},
        "authorizing_integration_owners": {"0": "30"},
        "data": {"name": name, "options": [{"name": "prompt", "type": 3, "value": text}]},
    } | fields


def slack_event(text="hi", **fields):
    event = {
        "type": "message",
        "channel_type": "im",
        "channel": "D1",
        "user": "U7",
        "ts": "1700000000.000100",
        "text": text,
    }
    return {
        "type": "event_callback",
        "team_id": "T1",
        "event_id": "Ev1",
        "authorizations": [{"user_id": "UBOT"}],
        "event": event | fields,
    }


SAYS = {
    "telegram": telegram_update,
    "whatsapp": lambda text="hi": whatsapp_batch(whatsapp_item(text)),
    "messenger": messenger_batch,
    "instagram": lambda text="hi": messenger_batch(text, subject="instagram"),
    "discord": discord_command,
    "slack": slack_event,
}
