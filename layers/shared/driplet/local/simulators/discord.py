"""Discord over HTTP interactions."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from . import uploads
from .bodies import bearer, json_response
from .chat import Call
from .core import Handler
from .discord_application import PUBLIC_KEY, DiscordApplication
from .discord_chat import APPLICATION_ID, DiscordChat, Interaction, snowflake
from .discord_forms import BLANK, read_message
from .discord_text import failure, invalid_form
from .faults import ExpiredToken
from .limits import FixedWindow, SlidingWindow, whole_seconds
from .records import Json, Kind, Message, Refusal

BOT_TOKEN = "simulated-discord-bot-token"
_UNKNOWN_WEBHOOK = (404, 10015, "Unknown Webhook")
_UNKNOWN_MESSAGE = (404, 10008, "Unknown Message")
_EXPIRED = (401, 50027, "Invalid Webhook Token")


@dataclass(eq=False)
class DiscordSimulator(DiscordApplication):
    deferral_delay: float = 0.0  # from the webhook's answer until its token works
    answer_deadline: float = 3.0
    counts_utf16: bool = True
    edits_keep_components: bool = True  # when they leave them out
    calls_per_window: int = 5  # for each token
    window: float = 2.0

    name = "discord"
    chat_type = DiscordChat
    url_setting = "DISCORD_API_URL"
    bot_token: ClassVar[str] = BOT_TOKEN
    credentials: ClassVar = {"DISCORD_PUBLIC_KEY": PUBLIC_KEY, "DISCORD_BOT_TOKEN": BOT_TOKEN}
    refusals: ClassVar = {
        "unknown": (500, 0, "500: Internal Server Error"),
        "expired": _EXPIRED,
        "blocked": (400, 200000, "Message was blocked by automatic moderation"),
        "gone": _EXPIRED,
        "outside_window": _EXPIRED,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self.interactions: dict[str, Interaction] = {}
        self._expired: set[str | None] = set()
        self._nonces: dict[str, Message] = {}

    def routes(self) -> list[Route]:
        message = "/webhooks/{application}/{token}/messages/{message}"
        return [
            self._route("/webhooks/{application}/{token}", self._webhook, "POST"),
            self._route(message, self._webhook, "GET", "PATCH", "DELETE"),
            self._route("/interactions/{id}/{token}/callback", self._callback, "POST"),
            self._route("/channels/{channel}/typing", self._channel, "POST"),
            self._route("/channels/{channel}/messages", self._channel, "POST"),
            self._route("/channels/{channel}/messages/{message}", self._channel, "PATCH", "DELETE"),
            self._route("/applications/@me", self._application, "GET", "PATCH"),
            self._route("/applications/{application}/commands", self._commands, "GET", "PUT"),
            self.route(uploads.PATH, self.serve_upload, "GET"),
        ]

    def error(self, *details: Any) -> Refusal:
        return failure(*details)

    def invalid(self, name: str) -> Refusal:
        return invalid_form(name)

    def throttled(self, wait: float) -> Refusal:
        wait = whole_seconds(wait * 1000) / 1000
        body = {"message": "You are being rate limited.", "retry_after": wait, "global": False}
        headers = {"retry-after": str(whole_seconds(wait)), "x-ratelimit-scope": "user"}
        return Refusal(429, body, headers | self._rate_headers(0, wait))

    def answer_inline(self, token: str, response: Json) -> None:
        """A bad or late answer is not reported to the bot: its token just never works."""
        if not (interaction := self.interactions.get(token)):
            return
        call = Call(self.clock(), "response", response, interaction.chat)
        with contextlib.suppress(Refusal):
            self._answer(call, interaction)
            interaction.usable_from += self.deferral_delay
            if call.kind != "other":
                self.log(call)

    def _route(self, path: str, handler: Handler, *methods: str) -> Route:
        async def checked(request: Request, call: Call) -> Any:
            call.method = f"{request.method} {path}"
            if not request.headers.get("user-agent", "").startswith("DiscordBot ("):
                raise failure(403, 40333, "internal network error")
            if "{token}" not in path and bearer(request, "Bot") != BOT_TOKEN:
                raise failure(401, 0, "401: Unauthorized")
            if "payload_json" in call.payload:
                source = self.need(call.payload, "payload_json", str)
                call.payload["payload_json"] = self.decode(source, "payload_json")
                call.payload |= self.need(call.payload, "payload_json", dict)
                del call.payload["payload_json"]
            try:
                return await handler(request, call)
            finally:
                if isinstance(call.fault, ExpiredToken):
                    self._expired.add(request.path_params.get("token"))

        return self.route(path, checked, *methods)

    def _answer(self, call: Call, interaction: Interaction) -> None:
        if interaction.answered:
            raise failure(400, 40060, "Interaction has already been acknowledged.")
        if call.time - interaction.created > self.answer_deadline:
            raise failure(404, 10062, "Unknown interaction")
        chat, data = interaction.chat, self.need(call.payload, "data", dict, {})
        match call.payload.get("type"):
            case 4 | 5 as kind:
                message = self._read(data, BLANK) if kind == 4 else None
                interaction.ephemeral = bool(self.need(data, "flags", int, 0) & 64)
                interaction.original, interaction.thinking = snowflake(call.time), True
                chat.placeholders.add(interaction)
                if message:
                    call.kind, call.text = "send", message.shown
                    self._fill(call, interaction, message)
            case 6 if interaction.is_click:
                pass
            case 7 if interaction.is_click and (old := chat.find(interaction.original)):
                call.kind, call.text = "edit", chat.rewrite(call, old, self._read(data, old)).shown
            case _:
                raise invalid_form("type")
        interaction.answered, interaction.usable_from = True, call.time
        chat.unanswered_taps.discard(interaction.id)

    async def _callback(self, request: Request, call: Call) -> Response:
        if not (interaction := self.interactions.get(request.path_params["token"])):
            raise failure(404, 10062, "Unknown interaction")
        self.admit(call, interaction.chat)
        self._answer(call, interaction)
        if call.payload.get("with_response") != "true":
            return Response(status_code=204)
        answered = {"id": request.path_params["id"], "type": 3 if interaction.is_click else 2}
        return json_response(call, {"interaction": answered})

    def _interaction(self, token: str, call: Call) -> Interaction:
        if token not in self.interactions and self.open_unknown_chats:
            stranger = Interaction(cast(DiscordChat, self.open_chat()), call.time)
            self.interactions[token] = stranger
            self._answer(Call(call.time, "response", {"type": 5}), stranger)
        if token not in self.interactions:
            raise failure(*_EXPIRED)
        return self.interactions[token]

    async def _webhook(self, request: Request, call: Call) -> Response:
        if request.path_params["application"] != APPLICATION_ID and not self.open_unknown_chats:
            raise failure(*_UNKNOWN_WEBHOOK)
        interaction = self._interaction(request.path_params["token"], call)
        chat, target = interaction.chat, request.path_params.get("message")
        # Straight after a deferral, a follow-up takes the placeholder's place.
        if target == "@original" or (target is None and interaction.thinking):
            target = interaction.original or "@original"
        is_original = target is not None and target == interaction.original
        fills = is_original and interaction.thinking
        old = chat.find(target) if is_original or target in interaction.follow_ups else None
        call.message_id, new = old.id if old else None, None
        if request.method in ("POST", "PATCH"):
            appears = request.method == "POST" or fills or not interaction.answered
            new = self.admit_text(
                call,
                chat,
                "send" if appears else "edit",
                lambda: self._read(call.payload, old or BLANK, chat.attachment_size_limit),
            )
        else:
            self.admit(call, chat, "delete" if request.method == "DELETE" else "other")
        if call.time < interaction.usable_from:
            raise failure(*_UNKNOWN_WEBHOOK)
        if call.time - interaction.created >= 900 or request.path_params["token"] in self._expired:
            raise failure(*_EXPIRED)
        if target is not None and not (old or fills):
            raise failure(*_UNKNOWN_MESSAGE)
        if target is None and chat.user_installed and len(interaction.follow_ups) >= 5:
            raise failure(
                400, 40094, "This interaction has hit the maximum number of follow up messages"
            )
        window = self.meter(interaction, FixedWindow, self.calls_per_window, self.window)
        self.spend(call, window)
        headers = self._rate_headers(window.left, window.ends - call.time)
        if request.method == "DELETE":
            self._remove(interaction, old)
            return Response(status_code=204, headers=headers)
        if new is None:
            shown = old or replace(BLANK, id=str(target), time=interaction.created)
        elif old:
            shown = chat.rewrite(call, old, new)
        elif fills:
            shown = self._fill(call, interaction, new)
        else:
            shown = chat.post(call, new, snowflake(call.time))
            interaction.follow_ups.add(str(shown.id))
        return json_response(call, chat.describe(shown), headers=headers)

    def _fill(self, call: Call, interaction: Interaction, message: Message) -> Message:
        self._remove(interaction, None)
        message = replace(message, ephemeral=interaction.ephemeral)
        return interaction.chat.post(call, message, str(interaction.original))

    def _remove(self, interaction: Interaction, message: Message | None) -> None:
        """Removes a message or, given none, the placeholder."""
        if message:
            interaction.chat.delete(message.id)
        else:
            interaction.thinking = False
            interaction.chat.placeholders.discard(interaction)

    def _read(self, payload: Json, old: Message, max_bytes: int = 10 * 2**20) -> Message:
        return read_message(
            self,
            payload,
            old,
            max_bytes=max_bytes,
            counts_utf16=self.counts_utf16,
            keeps_components=self.edits_keep_components,
        )

    async def _channel(self, request: Request, call: Call) -> Response:
        """What the bot does with its own token."""
        chat = self._chat_of(request.path_params["channel"])
        call.chat, target = chat, request.path_params.get("message")
        if chat.user_installed:
            raise failure(403, 50001, "Missing Access")
        if request.url.path.endswith("/typing"):
            self.admit(call, chat, "typing")
            chat.typing_until = call.time + 10
            return Response(status_code=204)
        old, new = chat.find(target), None
        call.message_id = old.id if old else None
        if request.method == "DELETE":
            self.admit(call, chat, "delete")
        else:
            kind: Kind = "edit" if target else "send"
            new = self.admit_text(call, chat, kind, lambda: self._read(call.payload, old or BLANK))
        if target and not old:
            raise failure(*_UNKNOWN_MESSAGE)
        window = self.meter(chat, FixedWindow, self.calls_per_window, 5)
        self.spend(call, window, self.meter("bot token", SlidingWindow, 50, 1))
        headers = self._rate_headers(window.left, window.ends - call.time)
        if new is None:
            chat.delete(str(target))
            return Response(status_code=204, headers=headers)
        shown = chat.rewrite(call, old, new) if old else self._post_once(call, chat, new)
        return json_response(call, chat.describe(shown), headers=headers)

    def _chat_of(self, channel_id: str) -> DiscordChat:
        for chat in cast(list[DiscordChat], self.chats):
            if chat.channel_id == channel_id:
                return chat
        raise failure(404, 10003, "Unknown Channel")

    def _post_once(self, call: Call, chat: DiscordChat, message: Message) -> Message:
        """An enforced nonce that was seen in the last few minutes gets the earlier message."""
        if len(nonce := str(call.payload.get("nonce", ""))) > 25:
            raise invalid_form("nonce", "Must be 25 or fewer in length.")
        earlier = self._nonces.get(nonce) if nonce and call.payload.get("enforce_nonce") else None
        if earlier and call.time - earlier.time < 120:
            call.kind = "other"
            return chat.find(earlier.id) or earlier
        self._nonces[nonce] = chat.post(call, message, snowflake(call.time))
        return self._nonces[nonce]

    def _rate_headers(self, remaining: int, reset_after: float) -> dict[str, str]:
        reset_after = whole_seconds(reset_after * 1000) / 1000
        return {
            "x-ratelimit-bucket": "simulated-webhook-bucket",
            "x-ratelimit-limit": str(self.calls_per_window),
            "x-ratelimit-remaining": str(remaining),
            "x-ratelimit-reset": f"{self.clock() + reset_after:.3f}",
            "x-ratelimit-reset-after": f"{reset_after:.3f}",
        }
