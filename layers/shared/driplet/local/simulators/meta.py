"""What WhatsApp, Messenger and Instagram share: the Graph API's tokens, errors and signatures."""

import hashlib
import hmac
from dataclasses import dataclass
from typing import Any, ClassVar

from starlette.requests import Request
from starlette.routing import Route

from .bodies import bearer
from .chat import Call
from .core import Handler, Simulator
from .records import Json, Refusal

APP_SECRET = "simulated-meta-app-secret"
VERIFY_TOKEN = "simulated-meta-verify-token"
META_CREDENTIALS = {"META_APP_SECRET": APP_SECRET, "META_VERIFY_TOKEN": VERIFY_TOKEN}


@dataclass(eq=False)
class MetaSimulator(Simulator):
    app_secret: str = APP_SECRET
    throttle_status: int = 400  # 403 has been seen too

    url_setting = "META_API_URL"
    has_topics = False
    token: ClassVar[str]
    account_id: ClassVar[str]

    def signature(self, body: bytes) -> dict[str, str]:
        digest = hmac.new(self.app_secret.encode(), body, hashlib.sha256).hexdigest()
        return {"x-hub-signature-256": f"sha256={digest}"}

    def claims(self, request: Request) -> bool:
        return (bearer(request) or request.query_params.get("access_token")) == self.token

    def error(self, *details: Any) -> Refusal:
        """Takes the status, the code, the message and maybe a subcode."""
        status, code, message, *subcode = details
        error = {"message": f"(#{code}) {message}", "type": "OAuthException", "code": code}
        if subcode:
            error["error_subcode"] = subcode[0]
        return Refusal(status, {"error": error | {"fbtrace_id": "AsimulatedTrace"}})

    def invalid(self, name: str) -> Refusal:
        return self.error(400, 100, f"Invalid parameter: {name}")

    def graph_route(self, path: str, name: str, handler: Handler, *methods: str) -> Route:
        async def authenticated(request: Request, call: Call) -> Any:
            call.method = name
            call.payload.pop("access_token", None)
            if not self.claims(request):
                raise self.error(401, 190, "Invalid OAuth access token")
            return await handler(request, call)

        return self.route(path, authenticated, *methods)

    def routes(self) -> list[Route]:
        return [self.graph_route("/v{version:float}/me", "me", self._me, "GET")]

    def check_window(self, call: Call) -> None:
        if call.chat and call.time - call.chat.last_heard > 24 * 3600:
            raise self.error(*self.refusals["outside_window"])

    async def _me(self, request: Request, call: Call) -> Json:
        self.admit(call)
        return {"id": self.account_id, "name": "Driplet"}
