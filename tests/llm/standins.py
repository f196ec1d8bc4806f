"""A client wired to a strict stand-in, and the least of a tool loop."""

from dataclasses import replace

import httpx

from driplet.llm import ChatMessage, Request, ToolCall, ToolSpec, hide_reasoning, open_model
from driplet.local.demo_model import DemoModel
from driplet.local.models.chat import SERVERS
from driplet.local.simulators import transport
from tests.llm.streams import collect, lasting

STOCK = ToolSpec("stock", "Counts a part.", {"type": "object", "properties": {}})
ASK = Request([ChatMessage("user", "Any bells?")], "Be brief.", [STOCK], stable_messages=0)
OTHER_APIS = {
    "responses": {"LLM_API": "responses"},
    "anthropic": {"LLM_PROVIDER": "anthropic", "LLM_BASE_URL": "http://model.test"},
    "bedrock": {"LLM_PROVIDER": "bedrock", "LLM_BASE_URL": "http://model.test"},
}
PROVIDERS = [*SERVERS, *OTHER_APIS]


def call(id="call_1"):
    return ToolCall(id, "stock", '{"part": "bell"}')


class Provider:
    """Plays each of `rounds` once, and the last from then on."""

    def __init__(self, name, *rounds, settings=(), **options):
        async def script(body):
            for piece in rounds[min(len(self.server.requests), len(rounds)) - 1]:
                yield piece

        self.server = DemoModel(script, like=name if name in SERVERS else "demo", **options)
        self.http = httpx.AsyncClient(transport=transport(self.server.app))
        self.settings = {
            "LLM_PROVIDER": "openai",
            "LLM_MODEL": "claude" if name in ("bedrock", "openrouter") else "m",
            "LLM_BASE_URL": "http://model.test/v1",
            **OTHER_APIS.get(name, {}),
            **dict(settings),
        }
        self.restart()

    def restart(self):
        """A new instance, which has learnt nothing."""
        self.model = open_model(self.settings, lambda: self.http)

    async def round(self, request):
        """Returns the text, and the next request if a tool was called."""
        *events, self.end = await collect(hide_reasoning(self.model.stream(request)))
        text, calls = lasting(events), [one for one in events if isinstance(one, ToolCall)]
        said = ChatMessage("assistant", text, (), calls, provider_state=self.end.provider_state)
        results = [ChatMessage("tool", "3", tool_call_id=one.id) for one in calls]
        following = replace(request, messages=[*request.messages, said, *results])
        return text, following if calls else None

    async def turn(self, request):
        while request:
            text, request = await self.round(request)
        return text
