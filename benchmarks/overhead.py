"""What Driplet itself adds, on the real clock: delay, CPU, memory and the time to stop."""

import asyncio
import math
from argparse import Namespace
from collections.abc import Sequence
from random import Random
from statistics import median
from typing import cast

from benchmarks.measures import flaws, own_delays
from benchmarks.replies import steady_reply, varied_reply
from benchmarks.report import Report, table
from benchmarks.rig import Function, Invocation, Rig, open_rig
from benchmarks.scenarios import LATENCY
from driplet.local.simulators.whatsapp_chat import WhatsAppChat

_CHATS = {"private": False, "group": True}


async def delay(options: Namespace, report: Report) -> None:
    """from the first token to its call, and from the last token to the final call"""
    paths, rows = ("first token to call", "last token to final call"), []
    async with open_rig() as rig:
        for name, group in _CHATS.items():
            samples = [await _delays(rig, group, (options.seed, n)) for n in range(11)]
            for path, pairs in zip(paths, zip(*samples, strict=True), strict=True):
                total, own = (median(column) * 1000 for column in zip(*pairs, strict=True))
                rows.append((name, path, total, own))
                report.at_most(f"Own delay without moto's, {path}, {name}", own, 15, " ms")
    columns = ("Telegram", "Path", "total ms", "not waiting for moto ms")
    table("Our own delay: median of 11", columns, rows)


async def _delays(rig: Rig, group: bool, seed: object) -> list[tuple[float, float]]:
    chat, reply = rig.sims["telegram"].open_chat(group=group), varied_reply(seed, 1200, 200)
    waited = (await rig.ask(chat, reply)).worker.waited_for_aws
    windows = own_delays(reply, chat.calls, LATENCY)
    return [(end - start, end - start - waited(start, end)) for start, end in windows]


async def webhook(options: Namespace, report: Report) -> None:
    """the CPU time and AWS calls of a warm webhook"""
    measured: dict[str, list[Invocation]] = {}
    async with open_rig() as rig:
        for name, sim in rig.sims.items():
            chats = [sim.open_chat() for _ in range(9)]
            reply = steady_reply(options.seed, 40, 1000, 0)
            measured[f"{name} message"] = [(await rig.ask(chat, reply)).webhook for chat in chats]
        chat = cast(WhatsAppChat, rig.sims["whatsapp"].chats[-1])
        receipts = [chat.status(chat.messages[0]) for _ in range(9)]
        measured["whatsapp receipt"] = [await rig.deliver(chat, hook) for hook in receipts]
    rows = {name: _cpu_and_calls(invocations) for name, invocations in measured.items()}
    table(
        "Warm webhook: median of 9",
        ("Event", "CPU ms", "AWS calls"),
        [(n, *r) for n, r in rows.items()],
    )
    report.at_most("Warm webhook, CPU, worst channel", max(r[0] for r in rows.values()), 5, " ms")
    report.at_most("Warm webhook, AWS calls", max(r[1] for r in rows.values()), 3)
    report.at_most("Status callback, AWS calls", rows["whatsapp receipt"][1], 0)


def _cpu_and_calls(invocations: Sequence[Invocation]) -> tuple[float, float]:
    return median(i.cpu for i in invocations) * 1000, median(len(i.aws_calls) for i in invocations)


async def stop(options: Namespace, report: Report) -> None:
    """from a press of Stop, or /stop in a group, to the closing of the model request"""
    random, rows = Random(options.seed), []
    async with open_rig() as rig:
        worker = _sample_bot(rig)
        await rig.warm(1, worker)
        for name, group in _CHATS.items():
            seconds = [await _stopping(rig, worker, group, random) for _ in range(9)]
            rows.append((name, median(seconds), max(seconds), seconds.count(math.inf)))
            report.at_most(f"Stop to model request closed, {name}", median(seconds), 0.5, " s")
    columns = ("Telegram", "median s", "worst s", "left open")
    table("Stop to model request closed: 9 times", columns, rows)
    report.at_most("Model requests left open after a stop", sum(row[-1] for row in rows), 0)


async def _stopping(rig: Rig, worker: Function, group: bool, random: Random) -> float:
    chat, reply = rig.sims["telegram"].open_chat(group=group), steady_reply(random.random(), 3000)
    answering = asyncio.create_task(rig.ask(chat, reply, worker))
    while not (chat.draft or chat.messages or answering.done()):
        await asyncio.sleep(0.02)
    await asyncio.sleep(random.uniform(0.2, 1.4))
    pressed_at = chat.sim.clock()
    await rig.deliver(chat, chat.press_stop() or chat.say("/stop"))
    await answering
    return (reply.dropped_at or math.inf) - pressed_at


async def memory(options: Namespace, report: Report) -> None:
    """the worker's peak memory and CPU time, up to a reply of 200,000 characters"""
    rows = []
    async with open_rig() as rig:
        worker = _sample_bot(rig)
        for chars in (1200, 20_000, 199_900):
            chat, reply = rig.sims["telegram"].open_chat(), steady_reply(options.seed, chars, 2500)
            used = (await rig.ask(chat, reply, worker)).worker
            text = ", ".join(flaws(reply.markdown, chat.messages, chat.draft)) or "clean"
            rows.append((len(reply.markdown), used.megabytes, used.cpu, len(chat.messages), text))
    columns = ("Characters", "peak MB", "CPU s", "messages", "text")
    table("One worker, at 2,500 tokens a second", columns, rows)
    report.at_most("Worker memory", used.megabytes, 150, " MB")


def _sample_bot(rig: Rig) -> Function:
    return Function(rig, "worker", rig.environ | {"DRIPLET_APP": ""})
