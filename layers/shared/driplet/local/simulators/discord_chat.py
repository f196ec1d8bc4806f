"""A Discord user: the interactions that their commands and clicks cause."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Protocol

from .chat import Chat, Host, fresh_id
from .records import Choice, Json, Message, Webhook
from .uploads import media_type_of

APPLICATION_ID = "900000000000000001"
_EPOCH_MS = 1_420_070_400_000


def describe_user(user_id: int | str, name: str) -> Json:
    names = {"username": name.lower(), "global_name": name, "discriminator": "0"}
    return {"id": str(user_id), "avatar": None, "public_flags": 0} | names


BOT = describe_user(APPLICATION_ID, "Driplet") | {"bot": True}


def snowflake(now: float) -> str:
    return str(max(int(now * 1000) - _EPOCH_MS, 1) << 22 | fresh_id() % 2**22)


@dataclass(eq=False)
class Interaction:
    chat: DiscordChat
    created: float
    original: int | str | None = None  # the message that `@original` names
    is_click: bool = False
    answered: bool = False
    usable_from: float = math.inf
    thinking: bool = False
    ephemeral: bool = False
    id: str = field(default_factory=lambda: str(fresh_id()))
    follow_ups: set[str] = field(default_factory=set)


class DiscordHost(Host, Protocol):
    interactions: dict[str, Interaction]

    def answer_inline(self, token: str, response: Json) -> None: ...


@dataclass(eq=False, repr=False)
class DiscordChat(Chat):
    """Typing stands for the "thinking" placeholder, which the first edit turns into a message."""

    sim: DiscordHost
    user_installed: bool = False  # so the bot is no member of this place
    attachment_size_limit: int = 10 * 2**20  # more with the user's Nitro

    def __post_init__(self) -> None:
        super().__post_init__()
        self.channel_id = str(self.id if self.topic is None else fresh_id())
        self.placeholders: set[Interaction] = set()

    @property
    def typing(self) -> bool:
        now = self.sim.clock()
        return super().typing or any(now - waiting.created < 900 for waiting in self.placeholders)

    def say(
        self,
        text: str,
        *,
        sender: str | None = None,
        mention: bool = True,
        reply_to: Message | int | str | None = None,
    ) -> Webhook:
        command = re.fullmatch(r"/([\w-]+)(?:\s+(.*))?", text, re.DOTALL)
        name, prompt = command.groups("") if command else ("ask", text)
        if len(prompt) > 6000:
            raise ValueError("Discord lets a user type at most 6000 characters in an option")
        data: Json = {"id": str(fresh_id()), "name": name, "type": 1}
        if prompt:
            data["options"] = [{"name": "prompt", "type": 3, "value": prompt}]
        return self._command(text, sender, data)

    def send_file(self, data: bytes, name: str, caption: str = "") -> Webhook:
        return self._attach(name, [data], caption)

    def send_album(self, photos: Sequence[bytes], caption: str = "") -> list[Webhook]:
        return [self._attach("photo.jpg", photos, caption)]

    def send_voice(self, data: bytes = b"OggS") -> Webhook:
        """A command takes no voice note, but it takes a recording as a file."""
        return self.send_file(data, "voice-message.ogg")

    def send_content(self, content: Json) -> Webhook:
        """The fields of the command's `data`."""
        return self._command("", None, {"id": str(fresh_id()), "name": "ask", "type": 1} | content)

    def _attach(self, name: str, files: Sequence[bytes], prompt: str) -> Webhook:
        resolved = {
            file_id: {"filename": name, "content_type": media_type_of(name)}
            | dict.fromkeys(("url", "proxy_url"), self.sim.uploads.add(data, name))
            | {"id": file_id, "size": len(data)}
            for file_id, data in ((str(fresh_id()), data) for data in files)
        }
        options = [{"name": "prompt", "type": 3, "value": prompt}] * bool(prompt)
        options += ({"name": f"file{id}", "type": 11, "value": id} for id in resolved)
        data = {"id": str(fresh_id()), "name": "ask", "type": 1, "options": options}
        return self._command(prompt, None, data | {"resolved": {"attachments": resolved}})

    def _command(self, text: str, sender: str | None, data: Json) -> Webhook:
        self.hear(interaction_id := snowflake(self.sim.clock()), text, sender)
        event = {"id": interaction_id, "type": 2, "data": data}
        return self._interact(Interaction(self, self.last_heard), sender, event)

    def press_stop(self, sender: str | None = None) -> Webhook | None:
        if not (message := self.stoppable()):
            return None
        return self._tap(message, Choice("Stop", str(message.stop_data)), sender)

    def _tap(self, message: Message, choice: Choice, sender: str | None) -> Webhook:
        now = self.sim.clock()
        data = {"custom_id": choice.data, "component_type": 2}
        shown = self.describe(self.find(message.id) or message)
        click = Interaction(self, now, message.id, is_click=True)
        self.unanswered_taps.add(click.id)
        event = {"id": snowflake(now), "type": 3, "data": data, "message": shown}
        return self._interact(click, sender, event)

    def acknowledge(self, webhook: Webhook, status: int, body: bytes | str | Json = b"") -> None:
        if status == 200 and body:
            response = body if isinstance(body, dict) else json.loads(body)
            self.sim.answer_inline(json.loads(webhook.body).get("token", ""), response)

    def describe(self, message: Message) -> Json:
        sent, now = (_timestamp(time) for time in (message.time, self.sim.clock()))
        attachments = [
            {"id": str(number), "filename": file.name, "size": len(file.data)}
            | dict.fromkeys(("url", "proxy_url"), f"https://cdn.invalid/{number}")
            for number, file in enumerate(message.attachments, 1)
        ]
        return {
            "id": message.id,
            "type": 20,
            "channel_id": self.channel_id,
            "author": BOT,
            "application_id": APPLICATION_ID,
            "webhook_id": APPLICATION_ID,
            "content": message.text,
            "timestamp": sent,
            "edited_timestamp": now if message.edited else None,
            "flags": 64 * message.ephemeral,
            "components": _numbered(message.buttons or [], itertools.count(1)),
            "attachments": attachments,
            **{key: [] for key in ("embeds", "mentions", "mention_roles")},
            **dict.fromkeys(("tts", "pinned", "mention_everyone"), False),
        }

    def _interact(self, interaction: Interaction, sender: str | None, event: Json) -> Webhook:
        token = f"simulated-interaction-token-{event['id']}"
        self.sim.interactions[token] = interaction
        user = describe_user(self.user_number(sender), sender or "User")
        guild_id = str(self.room.owner + 10**17) if self.group else "0"
        place: Json = {"user": user, "context": 1}
        channel: Json = {"id": self.channel_id, "type": 1}
        if self.group:
            member: Json = {
                "user": user,
                "roles": [],
                "joined_at": _timestamp(0),
                "permissions": "2048",
            }
            member |= {"deaf": False, "mute": False, "flags": 0}
            place = {"member": member, "context": 0, "guild_id": guild_id, "guild_locale": "en-US"}
            channel |= {"type": 0, "name": "general", "permissions": "2048"}
        if self.topic is not None:
            channel |= {"type": 11, "parent_id": self.id}
        owners = {"1": user["id"]} if self.user_installed else {"0": guild_id}
        common = {
            "application_id": APPLICATION_ID,
            "token": token,
            "version": 1,
            "channel_id": self.channel_id,
            "channel": channel,
            "locale": "en-US",
            "app_permissions": "2048",
            "entitlements": [],
            "attachment_size_limit": self.attachment_size_limit,
            "authorizing_integration_owners": owners,
        }
        return self.sim.webhook(event | common | place)


def _numbered(components: list[Json], ids: Iterator[int]) -> list[Json]:
    numbered: list[Json] = [{"id": next(ids)} | component for component in components]
    return [
        c | {"components": _numbered(c["components"], ids)} if "components" in c else c
        for c in numbered
    ]


def _timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat()
