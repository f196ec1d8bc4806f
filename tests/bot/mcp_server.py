"""A real server of the official `mcp` package, behind a gate that a test can watch and shut."""

import asyncio
import threading

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from starlette.requests import Request
from starlette.responses import Response


class Shop:
    """With `legacy`, it answers as a server from before the stateless revision does."""

    def __init__(self, legacy=False):
        self.legacy = legacy
        self.methods, self.keys, self.orders = [], [], []
        # In place of the server's answer: an HTTP status, or a wait until `opened` is set.
        self.gate, self.opened = None, threading.Event()
        self.forgets_session = False
        self.on_order = lambda: None
        self.server = server = MCPServer("shop")

        @server.tool(annotations=ToolAnnotations(read_only_hint=True))
        async def search(query: str, ctx: Context) -> str:
            """Find a part."""
            await ctx.report_progress(1, 2, "Looking in the shed")
            return f"2 of {query}"

        @server.tool()
        async def order(part: str) -> str:
            """Order a part."""
            self.orders.append(part)
            self.on_order()
            return "Ordered"

        @server.tool()
        def fail() -> str:
            raise ToolError(f"Bad key: {self.keys[-1]}")

        @server.tool(structured_output=False)
        def picture():
            return ["x" * 50_000, Image(data=b"1", format="png")]

        self._app = server.streamable_http_app()

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http" and scope["method"] == "POST":
            request = Request(scope, receive)
            body, method = await request.body(), (await request.json()).get("method")
            self.methods.append(method)
            self.keys.append(request.headers.get("authorization"))
            status = 400 if self.legacy and method == "server/discover" else self.gate
            if self.forgets_session:
                status, self.forgets_session = 404, False
            if status == "wait":
                await asyncio.to_thread(self.opened.wait, 20)
            elif status:
                return await Response(status_code=status)(scope, receive, send)
            unread, later = [{"type": "http.request", "body": body}], receive

            async def receive():
                return unread.pop() if unread else await later()

        return await self._app(scope, receive, send)
