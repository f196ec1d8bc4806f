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
from .limits import utf16_length
from .meta_account import MetaAccount
from .records import Json, Refusal

APP_SECRET = "simulated-meta-app-secret"
VERIFY_TOKEN = "simulated-meta-verify-token"
META_CREDENTIALS = {"META_APP_SECRET": APP_SECRET, "META_VERIFY_TOKEN": VERIFY_TOKEN}
_EDGES = ("subscriptions", "subscribed_apps", "phone_numbers", "register", "conversations")
_SET_UP = ("app", "debug_token", *(f"{{node}}/{edge}" for edge in _EDGES))


@dataclass(eq=False)
class MetaSimulator(Simulator):
    app_secret: str = APP_SECRET
    throttle_status: int = 400  # 403 has been seen too

    url_setting = "META_API_URL"
    has_topics = False
    token: ClassVar[str]
    account_id: ClassVar[str]
    app_id: ClassVar[str]
    account_type: ClassVar[type[MetaAccount]] = MetaAccount

    def __post_init__(self) -> None:
        super().__post_init__()
        self.account = self.new_account()
        # The approved ones, by name and language.
        self.templates: dict[tuple[str, str | None], str] = {
            ("hello_world", "en_US"): "Hello World",
            ("order_ready", "en_US"): "Your order {} is ready.",
        }

    def new_account(self) -> MetaAccount:
        app = (self.app_id, self.app_secret)
        return self.account_type(self.account_id, *app, {self.token: 0}, self.clock, self.error)

    def signature(self, body: bytes) -> dict[str, str]:
        digest = hmac.new(self.app_secret.encode(), body, hashlib.sha256).hexdigest()
        return {"x-hub-signature-256": f"sha256={digest}"}

    def claims(self, request: Request) -> bool:
        return self.account.knows(_token(request))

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
            self.account.authenticate(_token(request), call.payload.get("appsecret_proof"))
            if name == "messages":
                self.account.allow_sending()
            return await handler(request, call)

        return self.route(path, authenticated, *methods)

    def routes(self) -> list[Route]:
        paths = ["/refresh_access_token", *(f"/v{{version:float}}/{end}" for end in _SET_UP)]
        set_up = [self.route(path, self._set_up, "GET", "POST") for path in paths]
        return [self.graph_route("/v{version:float}/me", "me", self._me, "GET"), *set_up]

    def bounded(self, fields: object, name: str, most: int) -> str:
        """A field that must be a text of 1 to `most` characters."""
        text = fields.get(name) if isinstance(fields, dict) else None
        if not (isinstance(text, str) and text.strip() and utf16_length(text) <= most):
            raise self.invalid(name)
        return text

    def fill_template(self, template: Json) -> str:
        """The text of an approved template. Its errors are WhatsApp's, for want of Messenger's."""
        name = self.need(template, "name", str), self.need(template, "language", dict).get("code")
        if name not in self.templates:
            raise self.error(404, 132001, "Template name does not exist in the translation")
        parts = self.need(template, "components", list, [])
        values = [p["text"] for c in parts if c["type"].lower() == "body" for p in c["parameters"]]
        if len(values) != self.templates[name].count("{}"):
            raise self.error(400, 132000, "Number of parameters does not match")
        return self.templates[name].format(*values)

    def check_window(self, call: Call) -> None:
        if call.chat and call.time - call.chat.last_heard > 24 * 3600:
            raise self.error(*self.refusals["outside_window"])

    async def _me(self, request: Request, call: Call) -> Json:
        self.admit(call)
        return self.account.me()

    async def _set_up(self, request: Request, call: Call) -> Json:
        call.method = request.url.path.rpartition("/")[2]
        path = [*filter(None, [request.path_params.get("node")]), call.method]
        self.admit(call)
        return await self.account.answer(request.method, path, _token(request), call.payload)


def _token(request: Request) -> str:
    return bearer(request) or request.query_params.get("access_token", "")
