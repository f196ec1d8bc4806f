"""What concerns a Discord application itself: its key, its endpoint and its commands."""

import re
from typing import Any

from nacl.signing import SigningKey
from starlette.requests import Request

from .chat import Call, fresh_id
from .core import Simulator
from .discord_chat import APPLICATION_ID, BOT
from .discord_text import failure, invalid_form
from .records import Json

_KEY = SigningKey(b"simulated-discord-signing-key---")
PUBLIC_KEY = bytes(_KEY.verify_key).hex()


class DiscordApplication(Simulator):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.commands: list[Json] = []
        self.endpoint_url: str | None = None

    def signature(self, body: bytes) -> dict[str, str]:
        timestamp = str(int(self.clock()))
        signature = _KEY.sign(timestamp.encode() + body).signature
        return {"x-signature-timestamp": timestamp, "x-signature-ed25519": signature.hex()}

    async def _application(self, request: Request, call: Call) -> Json:
        self.admit(call)
        if "interactions_endpoint_url" in call.payload:
            url = self.need(call.payload, "interactions_endpoint_url", str, "")
            if url and not url.startswith("https://"):
                raise invalid_form("interactions_endpoint_url", "The URL could not be verified.")
            self.endpoint_url = url or None
        application = {"id": APPLICATION_ID, "name": "Driplet", "bot": BOT}
        return application | {
            "verify_key": PUBLIC_KEY,
            "interactions_endpoint_url": self.endpoint_url,
        }

    async def _commands(self, request: Request, call: Call) -> list[Json]:
        self.admit(call)
        if request.path_params["application"] != APPLICATION_ID:
            raise failure(
                403, 20012, "You are not authorized to perform this action on this application"
            )
        if request.method == "PUT":
            commands = self.need(call.payload, "body", list)
            _check_names(self, commands, most=100)
            common: Json = {"application_id": APPLICATION_ID, "type": 1, "version": "1"}
            common["default_member_permissions"] = None
            self.commands = [common | {"id": str(fresh_id())} | command for command in commands]
        return self.commands


def _check_names(sim: Simulator, entries: list[Any], most: int) -> None:
    """Commands and their options follow the same rules."""
    if len(entries) > most or not all(isinstance(entry, dict) for entry in entries):
        raise invalid_form("body")
    names = [sim.need(entry, "name", str) for entry in entries]
    for name, entry in zip(names, entries, strict=True):
        if not re.fullmatch(r"[\w-]{1,32}", name) or name != name.lower() or names.count(name) > 1:
            raise invalid_form("name")
        if not 1 <= len(sim.need(entry, "description", str)) <= 100:
            raise invalid_form("description")
        _check_names(sim, sim.need(entry, "options", list, []), most=25)
