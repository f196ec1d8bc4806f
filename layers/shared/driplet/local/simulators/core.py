"""The path of every API call: latency, faults, validation, limits, effect, log."""

import asyncio
import inspect
import json
import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Coroutine, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from .bodies import error_response, json_response, proxy_error, read_payload
from .chat import Call, Chat, Fault, Room, fresh_id
from .faults import (
    PASSING_FAULTS,
    AmbiguousError,
    DropConnection,
    DropRequest,
    GatewayError,
    LateApply,
    PermanentRefusal,
    RateLimit,
    SlowAnswer,
)
from .limits import TOLERANCE, Meter
from .records import Json, Kind, Message, Refusal, Webhook
from .schedule import Schedule
from .uploads import Uploads
from .wire import DroppedResponse

Handler = Callable[[Request, Call], Awaitable[Any]]
OnReport = Callable[[Chat, Webhook], object]


class _Held(Exception):
    """Leaves a handler before it has had any effect, to be run again after `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


@dataclass(eq=False)
class Simulator(ABC):
    """A chat platform. A subclass's fields switch behaviour that its documents leave open."""

    clock: Callable[[], float] = time.time
    latency: float = 0.0
    # Lets the bot answer a stored sample event, whose chat nobody opened here.
    open_unknown_chats: bool = False
    # Gets the platform's reports of the bot's sends, `report_delay` apart. It may be async.
    on_report: OnReport | None = None
    report_delay: float = 1.0

    name: ClassVar[str]
    chat_type: ClassVar[type[Chat]]
    credentials: ClassVar[Mapping[str, str]]
    url_setting: ClassVar[str]
    # The arguments of `error` for each injectable refusal.
    refusals: ClassVar[Mapping[str, tuple[Any, ...]]]
    has_groups: ClassVar[bool] = True
    has_topics: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.calls: list[Call] = []
        self.chats: list[Chat] = []
        self.rooms: dict[str, Room] = {}
        self.users: dict[str, int] = defaultdict(fresh_id)
        self.uploads = Uploads()
        self._faults = Schedule()
        self._meters: dict[object, Any] = {}
        self._paused_until = -math.inf
        self._background: set[asyncio.Task[None]] = set()
        self.app = Starlette(routes=self.routes())

    def open_chat(
        self, group: bool = False, topic: int | str | None = None, *, id: Any = None, **options: Any
    ) -> Chat:
        """A fresh chat. `options` are the fields of the platform's chat class."""
        if group and not self.has_groups:
            raise ValueError(f"{self.name} has no groups")
        if topic is not None and not self.has_topics:
            raise ValueError(f"{self.name} has no topics")
        room = Room(id or self.new_chat_id(group), group, len(self.chats))
        self.rooms[str(room.id)] = room
        return self.chat_type(self, room, topic, **options)

    def sign(self, body: bytes) -> Webhook:
        headers = {"content-type": "application/json"} | self.signature(body)
        return Webhook(f"/webhooks/{self.name}", headers, body)

    def webhook(self, event: Json) -> Webhook:
        return self.sign(json.dumps(event, separators=(",", ":")).encode())

    def inject(
        self,
        fault: Fault,
        chat: Chat | None = None,
        kinds: Collection[str] | None = None,
        after: int = 0,
        times: int | None = 1,
        when: Callable[[Call], bool] | None = None,
    ) -> None:
        """Lets `after` matching calls pass, then faults `times` of them (None: all)."""
        self._check(fault)
        kinds = [kinds] if isinstance(kinds, str) else kinds
        if unknown := set(kinds or ()) - set(get_args(Kind)):
            raise ValueError(f"unknown kinds of call: {sorted(unknown)}")
        self._faults.add(fault, chat, kinds, after, times, when)

    def inject_random(
        self, seed: int, rate: float = 0.05, faults: Sequence[Fault] = PASSING_FAULTS
    ) -> None:
        """Each call to a chat meets one of `faults` with probability `rate`."""
        for fault in faults:
            self._check(fault)
        self._faults.randomise(seed, rate, faults)

    def clear_faults(self) -> None:
        """Ends every fault. A penalty already quoted to the bot still runs out."""
        self._faults = Schedule()
        for chat in self.chats:
            chat.room.refusing = None

    @property
    def busy(self) -> bool:
        """Whether a call is still held, or a report still to be delivered."""
        return bool(self._background)

    async def idle(self) -> None:
        while self.busy:
            await asyncio.wait(self._background)

    def _check(self, fault: Fault) -> None:
        if not isinstance(fault, Fault):
            raise TypeError(f"expected a fault such as Outage(), not {fault!r}")
        if fault.reason and fault.reason not in self.refusals:
            raise ValueError(f"{self.name} has no refusal like {type(fault).__name__}")

    # What a platform supplies

    @abstractmethod
    def routes(self) -> list[Route]: ...

    @abstractmethod
    def signature(self, body: bytes) -> dict[str, str]: ...

    @abstractmethod
    def error(self, *details: Any) -> Refusal: ...

    @abstractmethod
    def invalid(self, name: str) -> Refusal:
        """The error for a missing or malformed parameter."""

    @abstractmethod
    def throttled(self, wait: float) -> Refusal: ...

    def outage(self) -> Refusal:
        return self.gateway_error(503)

    def gateway_error(self, status: int) -> Refusal:
        return proxy_error(status)

    def reports(self, call: Call) -> list[Webhook]:
        """What the platform tells the bot's webhook about a send that it accepted."""
        return []

    def new_chat_id(self, group: bool) -> int | str:
        return str(fresh_id())

    def claims(self, request: Request) -> bool:
        """Whether a request to a host that several platforms share is meant for this one."""
        return True

    # What a platform builds on

    def route(self, path: str, handler: Handler, *methods: str) -> Route:
        """`handler` returns JSON data or a response, or raises a refusal."""

        async def endpoint(request: Request) -> Response:
            try:
                await request.body()
            except ClientDisconnect:
                return DroppedResponse()
            if self.latency:
                await asyncio.sleep(self.latency)
            call = Call(self.clock(), request.method)
            answer = await self._handle(handler, request, call)
            call.status = answer.status_code
            self.log(call)
            if isinstance(call.fault, SlowAnswer):
                await asyncio.sleep(call.fault.seconds)
            return DroppedResponse() if call.lost else answer

        return Route(path, endpoint, methods=methods or ["POST"])

    async def _handle(self, handler: Handler, request: Request, call: Call) -> Response:
        try:
            call.payload = await read_payload(request, self.decode)
            try:
                answer = await handler(request, call)
            except _Held as held:
                await self._in_background(asyncio.sleep(held.seconds))
                call.time = self.clock()
                answer = await handler(request, call)
        except Refusal as refusal:
            call.refusal = call.refusal or "earned"
            if call.fault and call.fault.after_effect:
                call.fault = None
            call.lost = isinstance(call.fault, DropRequest)
            return error_response(call, refusal)
        call.fault = call.fault or self._faults.fault_after_effect(call)
        call.lost = isinstance(call.fault, DropConnection)
        if call.chat and call.kind == "send":
            call.reports = self.reports(call)
            if call.reports and self.on_report:
                self._in_background(self._report(call.chat, call.reports, self.on_report))
        if isinstance(call.fault, AmbiguousError):
            return error_response(call, self._error_for(call.fault))
        return answer if isinstance(answer, Response) else json_response(call, answer)

    async def _report(self, chat: Chat, reports: list[Webhook], deliver: OnReport) -> None:
        for report in reports:
            await asyncio.sleep(self.report_delay)
            if inspect.isawaitable(delivery := deliver(chat, report)):
                await delivery

    def _in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)
        return task

    async def serve_upload(self, request: Request, call: Call) -> Response:
        call.method = "download"
        self.admit(call)
        return self.uploads.serve(request)

    def log(self, call: Call) -> None:
        self.calls.append(call)
        if call.chat:
            call.chat.calls.append(call)

    def admit(self, call: Call, chat: Chat | None = None, kind: Kind = "other") -> None:
        """Raises the fault or penalty, if any, that this call meets."""
        call.chat, call.kind = chat, kind
        room = chat.room if chat else None
        self._wait_until(call, room.paused_until if room else self._paused_until)
        if isinstance(call.fault, LateApply):  # It has had its wait.
            return
        fault = call.fault = (room.refusing if room else None) or self._faults.fault_for(call)
        if isinstance(fault, LateApply):
            raise _Held(fault.seconds)
        if fault and not fault.after_effect:
            call.refusal = "injected"
            raise self._strike(fault, call, room)

    def admit_text(
        self, call: Call, chat: Chat, kind: Kind, read: Callable[[], Message]
    ) -> Message:
        """Reads first, so that a fault can be aimed by text, but lets a fault outrank bad text."""
        try:
            message = read()
            call.text = message.shown
        finally:
            self.admit(call, chat, kind)
        return message

    def meter[T](self, scope: Hashable, shape: type[T], count: int, seconds: float) -> T:
        key = (scope, shape, count, seconds)
        if key not in self._meters:
            self._meters[key] = shape(count, seconds)  # type: ignore[call-arg]
        meter: T = self._meters[key]
        return meter

    def spend(self, call: Call, *meters: Meter, least_wait: float = 0) -> None:
        free_at = max((meter.free_at(call.time) for meter in meters), default=call.time)
        self._wait_until(call, free_at, least_wait)
        for meter in meters:
            meter.take(call.time)

    def need[T](self, payload: Json, name: str, kind: type[T], default: T | None = None) -> T:
        value = payload.get(name)
        value = default if value is None else value
        if not isinstance(value, kind):
            raise self.invalid(name)
        return value

    def find_chat(self, chat_id: Any, *, group: bool = False) -> Chat | None:
        """The first conversation opened in the chat with this id."""
        if room := self.rooms.get(str(chat_id)):
            return next(iter(room.topics.values()))
        return self.open_chat(group, id=chat_id) if self.open_unknown_chats and chat_id else None

    def _wait_until(self, call: Call, free_at: float, least_wait: float = 0) -> None:
        if free_at - call.time > TOLERANCE:
            call.rate_limited = True
            raise self.throttled(max(free_at - call.time, least_wait))

    def _strike(self, fault: Fault, call: Call, room: Room | None) -> Refusal:
        if isinstance(fault, RateLimit):
            call.rate_limited = True
            if room:
                room.paused_until = call.time + fault.retry_after
            else:
                self._paused_until = call.time + fault.retry_after
            return self.throttled(fault.retry_after)
        if isinstance(fault, PermanentRefusal) and room:
            room.refusing = fault
        return self._error_for(fault)

    def _error_for(self, fault: Fault) -> Refusal:
        if fault.reason:
            return self.error(*self.refusals[fault.reason])
        return (
            self.gateway_error(fault.status) if isinstance(fault, GatewayError) else self.outage()
        )

    def decode(self, source: str | bytes, name: str) -> Any:
        try:
            return json.loads(source)
        except ValueError:
            raise self.invalid(name) from None
