"""What AWS would bill, from counted calls, item sizes and list prices."""

import asyncio
import math
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from typing import Any, cast

from benchmarks.replies import steady_reply
from benchmarks.report import Report, table
from benchmarks.virtual import Stage, run_virtually
from driplet import Bot, Context, File
from tests.quick_moto import call_directly
from tests.web.site import SECRET, ChatFunction
from tests.world import RESOURCES

# US dollars each, in us-east-1, on arm64 and on demand.
PRICES = {
    "GB-seconds": 0.0000133334,
    "invocations": 0.20e-6,
    "transitions": 25e-6,
    "write units": 0.625e-6,
    "read units": 0.125e-6,
    "API requests": 1e-6,
    "S3 writes": 5e-6,
    "S3 reads": 0.4e-6,
}
# Start, Work, Done?, Done and End; then Pause, Work and Done? for each further invocation.
_TRANSITIONS, _TRANSITIONS_PER_WAKING = 5, 3
# Assumed, as the virtual clock leaves out CPU time and the start of an execution.
_MESSAGE_SECONDS, _RECEIPT_SECONDS = 0.1, 0.005
# WhatsApp reports each message as sent, delivered and read.
_RECEIPTS = 3
_TURNS = 10
# The chat, and the word that picks the handler.
_KINDS = {
    "Telegram, private": ("telegram", ""),
    "Telegram, group": ("group", ""),
    "WhatsApp": ("whatsapp", ""),
    "Discord": ("discord", ""),
    "Slack": ("slack", ""),
    "Web": ("web", ""),
    "Telegram, with a file and buttons": ("telegram", "invoice"),
    "WhatsApp, with a file and buttons": ("whatsapp", "invoice"),
    "Telegram, every second one a reminder": ("telegram", "remind"),
}
_SERVICES = {
    "Step Functions": ["transitions"],
    "Lambda": ["GB-seconds", "invocations"],
    "DynamoDB": ["write units", "read units"],
    "API and S3": ["API requests", "S3 writes", "S3 reads"],
}
# US dollars, for a month or a gigabyte.
_ALARM, _DASHBOARD, _LOG_GB = 0.10, 3.00, 0.50
# Assumed: a call's length and Lambda's own log lines for it, and a start of 1 s every 2 hours.
_WARM_CALLS, _WARM_SECONDS, _WARM_LOG_GB, _STARTS_A_MONTH = 30 * 24 * 12, 0.05, 300e-9, 360

Wire = Mapping[str, Any]


def item_bytes(item: Wire) -> int:
    return sum(len(name.encode()) + _value_bytes(value) for name, value in item.items())


def _value_bytes(value: Wire) -> int:
    [(kind, content)] = value.items()
    match kind:
        case "S":
            return len(content.encode())
        case "B":
            return len(content)
        case "N":
            return (len(content.strip("-0.").replace(".", "")) + 1) // 2 + 1
        case "SS" | "BS" | "NS":
            return sum(_value_bytes({kind[0]: member}) for member in content)
        case "L":
            return 3 + sum(1 + _value_bytes(member) for member in content)
        case "M":
            return 3 + len(content) + item_bytes(content)
    return 1


class Meter:
    """For `World.on_step`. A write is billed by the larger of the item before and after."""

    def __init__(self, table_name: str) -> None:
        self._table_name = table_name
        # By call, which is kept so that its id is not used again.
        self._bills: dict[int, tuple[Wire, str, list[int]]] = {}

    def __call__(self, instance: object, step: str, call: Any) -> None:
        if step in ("store", "stored"):
            operation, params = call
            sizes = self._sizes(operation, params)
            before = self._bills.get(id(params), (params, operation, sizes))[2]
            self._bills[id(params)] = (
                params,
                operation,
                list(map(max, before, sizes, strict=True)),
            )

    def units(self) -> Counter[str]:
        """Every read is strongly consistent."""
        units = Counter[str]()
        for _, operation, sizes in self._bills.values():
            reads = operation in ("get_item", "query", "batch_get_item")
            name, step = ("read units", 4096) if reads else ("write units", 1024)
            units[name] += sum(max(1, math.ceil(size / step)) for size in sizes)
        return units

    def _sizes(self, operation: str, params: Wire) -> list[int]:
        match operation:
            case "query":
                return [sum(map(item_bytes, call_directly("query", params)["Items"]))]
            case "batch_write_item":
                requests = params["RequestItems"][self._table_name]
                return [self._stored(*request.values()) for request in requests]
            case "batch_get_item":
                keys = params["RequestItems"][self._table_name]["Keys"]
                return [self._stored({"Key": key}) for key in keys]
        return [self._stored(params)]

    def _stored(self, request: Wire) -> int:
        key = {name: (request.get("Key") or request["Item"])[name] for name in ("pk", "sk")}
        return item_bytes(
            call_directly("get_item", {"TableName": self._table_name, "Key": key}).get("Item", {})
        )


def cost(options: Namespace, report: Report) -> None:
    """the AWS bill for 1,000 replies of ten seconds, and for a month with none"""
    used = {name: run_virtually(_use(*kind, options.seed)) for name, kind in _KINDS.items()}
    rows = []
    for name, use in used.items():
        dollars = [1000 * sum(use[what] * PRICES[what] for what in of) for of in _SERVICES.values()]
        rows.append((name, *(f"{amount:.3f}" for amount in (*dollars, sum(dollars)))))
        report.at_most(f"Cost of 1,000 replies, {name}", sum(dollars), 0.25, " USD")
    table("USD for 1,000 replies", ("", *_SERVICES, "Total"), rows)
    counts = [(name, *(float(use[what]) for what in PRICES)) for name, use in used.items()]
    table(f"Use per reply: mean of {_TURNS} turns", ("", *PRICES), counts)
    idle = _idle_month()
    rows = [(what, f"{dollars:.3f}") for what, dollars in idle.items()]
    table("USD for an idle month", ("", "USD"), [*rows, ("Total", f"{sum(idle.values()):.2f}")])


async def _use(place: str, question: str, seed: int) -> Counter[str]:
    stage = Stage.open(WEB_TOKEN_SECRET=SECRET)
    world, use = stage.world, Counter[str]()
    meter = Meter(world.table_name)
    world.bot = _bot()

    def on_step(instance: object, step: str, call: Any) -> None:
        meter(instance, step, call)
        if step == "bucket":
            use["S3 writes" if call[0] == "put_object" else "S3 reads"] += 1

    world.on_step = on_step
    if place == "web":
        page = cast(Any, ChatFunction)(world)
    else:
        chat = world.chat(place)
    for turn in range(_TURNS):
        text = f"{question} {stage.script.question_for(steady_reply((seed, turn), 1920))}"
        if place == "web":
            started = world.now
            await page.ask(text)
            use["GB-seconds"] += (world.now - started) * _gigabytes("ChatFunction")
        else:
            await world.say(chat, text)
        await world.settle()
        # Slack's signatures are checked against the real clock, which stands still here.
        await asyncio.sleep(15 if place == "slack" else 60)
    if await world.failures():
        raise AssertionError("a turn failed")
    receipts = _RECEIPTS * len(chat.messages) if place == "whatsapp" else 0
    webhooks = _TURNS * (place != "web")
    # A stopped execution makes no more transitions than one that never waits.
    wakings = max(0, world.invocations - len(world.executions))
    use.update(meter.units())
    use["GB-seconds"] += world.lambda_seconds * _gigabytes("WorkerFunction")
    webhook_seconds = webhooks * _MESSAGE_SECONDS + receipts * _RECEIPT_SECONDS
    use["GB-seconds"] += webhook_seconds * _gigabytes("WebhookFunction")
    use["invocations"] = _TURNS + receipts + world.invocations
    use["transitions"] = len(world.executions) * _TRANSITIONS + wakings * _TRANSITIONS_PER_WAKING
    use["API requests"] = webhooks + receipts
    # The turn that sets a reminder gives a reply too.
    replies = _TURNS * (2 if question == "remind" else 1)
    return Counter({what: amount / replies for what, amount in use.items()})


def _bot() -> Bot:
    bot = Bot()
    bot.respond_with_ai()

    @bot.when("invoice")
    async def invoice(ctx: Context) -> None:
        answer = ctx.ai.stream([{"role": "user", "content": ctx.text}])
        file = File(ctx.text.encode() * 1000, "invoice.pdf")
        await ctx.stream(answer, files=[file], buttons={"pay": "Pay", "later": "Later"})

    @bot.when("remind")
    async def remind(ctx: Context) -> None:
        await ctx.stream(ctx.ai.stream([{"role": "user", "content": ctx.text}]))
        await ctx.later("remind", 3600)

    @bot.job("remind")
    async def reminder(ctx: Context) -> None:
        await ctx.reply("It is time for your appointment.")

    return bot


def _idle_month() -> dict[str, float]:
    """From the template. Metrics are billed only for the hours in which they are written."""
    count = Counter(resource["Type"] for resource in RESOURCES.values())
    sizes = (_gigabytes("WebhookFunction"), _gigabytes("WorkerFunction"))
    compute = sum(_WARM_SECONDS * size * PRICES["GB-seconds"] for size in sizes)
    # Lambda also replaces each instance every few hours, and bills its start.
    starts = _STARTS_A_MONTH * sum(sizes) * PRICES["GB-seconds"]
    each = compute + 2 * (PRICES["invocations"] + _WARM_LOG_GB * _LOG_GB) + PRICES["write units"]
    return {
        "Alarms": count["AWS::CloudWatch::Alarm"] * _ALARM,
        "Dashboard": count["AWS::CloudWatch::Dashboard"] * _DASHBOARD,
        "Keeping warm": _WARM_CALLS * each + starts,
    }


def _gigabytes(function: str) -> float:
    return int(RESOURCES[function]["Properties"]["MemorySize"]) / 1024
