"""Each provider's bytes, and ways to serve them."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager, suppress

import h11
import httpx

from driplet.llm import ChatMessage, Request, Retract, open_model
from driplet.local.models.bedrock import aws_frame

KEY = "sk-secret-1234"
HELLO = Request([ChatMessage("user", "Hello")])


def sse(data, event=None):
    name = f"event: {event}\n" if event else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


class OpenAI:
    name = "openai"
    ping = b": waiting\n\n" + sse({"choices": [{"index": 0, "delta": {"content": ""}}]})
    overload = sse({"error": {"code": 503, "message": KEY}})
    invalid = sse({"error": {"type": "invalid_request_error", "message": KEY}})
    stop, length, tool_calls, refusal = "stop", "length", "tool_calls", "content_filter"

    def chunk(self, **fields):
        return sse(
            {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"} | fields
        )

    def delta(self, finish_reason=None, **delta):
        return self.chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def start(self):
        return self.delta(role="assistant", content=None)

    def text(self, *pieces):
        return b"".join(self.delta(content=piece) for piece in pieces)

    def thought(self):
        return self.delta(reasoning_content="hmm") + self.delta(reasoning="hmm")

    def call(self, number, id, name, *pieces):
        head = {"index": number, "id": id, "type": "function", "function": {"name": name}}
        rest = [{"index": number, "function": {"arguments": piece}} for piece in pieces]
        return b"".join(self.delta(tool_calls=[part]) for part in [head, *rest])

    def reason(self, reason):
        return self.delta(reason)

    def tail(self):
        usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
        usage["prompt_tokens_details"] = {"cached_tokens": 2}
        return self.chunk(choices=[], usage=usage) + b"data: [DONE]\n\n"


def named(type, **fields):
    return sse({"type": type, **fields}, type)


class Anthropic:
    name = "anthropic"
    ping = named("ping") + named("some_future_event")
    overload = named("error", error={"type": "overloaded_error", "message": KEY})
    invalid = named("error", error={"type": "invalid_request_error", "message": KEY})
    stop, length, tool_calls, refusal = "end_turn", "max_tokens", "tool_use", "refusal"

    def block(self, index, block, deltas):
        middle = b"".join(named("content_block_delta", index=index, delta=one) for one in deltas)
        start = named("content_block_start", index=index, content_block=block)
        return start + middle + named("content_block_stop", index=index)

    def start(self):
        usage = {"input_tokens": 5, "cache_read_input_tokens": 2, "output_tokens": 1}
        message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
        return named("message_start", message=message | {"usage": usage})

    def thought(self):
        block = {"type": "thinking", "thinking": "", "signature": ""}
        return self.block(0, block, [{"type": "thinking_delta", "thinking": "hmm"}])

    def text(self, *pieces):
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
        return self.block(1, {"type": "text", "text": ""}, deltas)

    def call(self, number, id, name, *pieces):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        return self.block(
            2 + number, {"type": "tool_use", "id": id, "name": name, "input": {}}, deltas
        )

    def reason(self, reason):
        return named("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 3})

    def tail(self):
        return named("message_stop")


class Responses:
    name = "openai"
    ping = named("keepalive") + named("response.in_progress", response={"error": None})
    overload = named(
        "response.failed", response={"error": {"code": "server_error", "message": KEY}}
    )
    invalid = named("error", code="invalid_request_error", message=KEY)
    stop, length, tool_calls, refusal = None, "max_output_tokens", None, "content_filter"

    def start(self):
        return named("response.created", response={})

    def thought(self):
        return named("response.reasoning_summary_text.delta", delta="hmm")

    def text(self, *pieces):
        return b"".join(named("response.output_text.delta", delta=piece) for piece in pieces)

    def call(self, number, id, name, *pieces):
        item = {"type": "function_call", "call_id": id, "name": name, "arguments": "".join(pieces)}
        return named("response.output_item.done", item=item)

    def reason(self, reason):
        usage = {
            "input_tokens": 7,
            "input_tokens_details": {"cached_tokens": 2},
            "output_tokens": 3,
        }
        response = {"usage": usage, "incomplete_details": reason and {"reason": reason}}
        return named("response.incomplete" if reason else "response.completed", response=response)

    def tail(self):
        return b""


class Bedrock:
    name = "bedrock"
    ping = aws_frame("event", "someFutureEvent")
    overload = aws_frame("exception", "throttlingException", message=KEY)
    invalid = aws_frame("exception", "validationException", message=KEY)
    stop, length, tool_calls, refusal = "end_turn", "max_tokens", "tool_use", "guardrail_intervened"

    def delta(self, index, **delta):
        return aws_frame("event", "contentBlockDelta", contentBlockIndex=index, delta=delta)

    def start(self):
        return aws_frame("event", "messageStart", role="assistant")

    def thought(self):
        return self.delta(0, reasoningContent={"text": "hmm"})

    def text(self, *pieces):
        return b"".join(self.delta(1, text=piece) for piece in pieces)

    def call(self, number, id, name, *pieces):
        start = {"toolUse": {"toolUseId": id, "name": name}}
        head = aws_frame("event", "contentBlockStart", contentBlockIndex=2 + number, start=start)
        return head + b"".join(self.delta(2 + number, toolUse={"input": one}) for one in pieces)

    def reason(self, reason):
        return aws_frame("event", "messageStop", stopReason=reason)

    def tail(self):
        usage = {
            "inputTokens": 4,
            "cacheReadInputTokens": 2,
            "cacheWriteInputTokens": 1,
            "outputTokens": 3,
            "totalTokens": 10,
        }
        return aws_frame("event", "metadata", usage=usage, metrics={"latencyMs": 1})


def answer(api, *middle, reason="stop"):
    return api.start() + b"".join(middle) + api.reason(getattr(api, reason)) + api.tail()


def model_of(api, http, **settings):
    defaults = {"LLM_PROVIDER": api.name, "LLM_MODEL": "m", "LLM_API_KEY": KEY}
    defaults["LLM_API"] = "responses" if isinstance(api, Responses) else "chat"
    return open_model(defaults | settings, lambda: http)


async def collect(events):
    return [event async for event in events]


def lasting(events):
    """The text that is left in the end."""
    text = ""
    for event in events:
        text = "" if isinstance(event, Retract) else text + getattr(event, "text", "")
    return text


class Script:
    """Answers each request with the next reply, and with the last one from then on.

    A reply is a response, an error, or a list of bytes to send, seconds to wait and errors.
    """

    def __init__(self, api, *replies, **settings):
        self.replies, self.requests, self.times = replies, [], []
        http = httpx.AsyncClient(transport=httpx.MockTransport(self._reply))
        self.model = model_of(api, http, **settings)

    def run(self, request=HELLO):
        return collect(self.model.stream(request))

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]

    def _reply(self, request):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        self.times.append(asyncio.get_running_loop().time())
        if isinstance(reply, Exception):
            raise reply
        return httpx.Response(200, content=self._play(reply)) if isinstance(reply, list) else reply

    async def _play(self, steps):
        for step in steps:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, bytes):
                yield step
            else:
                await asyncio.sleep(step)


class Server:
    """Sends `body` over a real socket and ends it if `finish`. None sends not even headers."""

    def __init__(self, body, finish=True):
        self.body, self.finish = body, finish
        self.requests, self.writers = [], []
        self.asked, self.hung_up = asyncio.Event(), asyncio.Event()

    @asynccontextmanager
    async def running(self):
        async with await asyncio.start_server(self._serve, "127.0.0.1", 0) as listener:
            self.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            try:
                # The timeout only turns a hang into a failure.
                async with (
                    aclosing(httpx.AsyncClient(trust_env=False)) as http,
                    asyncio.timeout(60),
                ):
                    yield http
            finally:
                for writer in self.writers:
                    writer.close()

    async def _serve(self, reader, writer):
        self.writers.append(writer)
        peer = h11.Connection(h11.SERVER)
        with suppress(ConnectionError, asyncio.CancelledError):
            while not isinstance(event := peer.next_event(), h11.ConnectionClosed):
                if event is h11.NEED_DATA:
                    peer.receive_data(await reader.read(2**16))
                elif isinstance(event, h11.Request):
                    self.requests.append((event, bytearray()))
                elif isinstance(event, h11.Data):
                    self.requests[-1][1].extend(event.data)
                else:
                    self._respond(peer, writer)
        self.hung_up.set()

    def _respond(self, peer, writer):
        self.asked.set()
        if self.body is not None:
            writer.write(peer.send(h11.Response(status_code=200, headers=[])))
            writer.write(peer.send(h11.Data(self.body)))
            if self.finish:
                writer.write(peer.send(h11.EndOfMessage()))
                peer.start_next_cycle()
