"""A large file's way in and out, and what reading files costs a message that has none."""

from argparse import Namespace
from functools import partial
from statistics import median

from benchmarks.bot import large_pdf
from benchmarks.children import CannotRun
from benchmarks.replies import steady_reply
from benchmarks.report import Report, table
from benchmarks.rig import Answer, Function, Rig, open_rig
from driplet.local.simulators import Chat

_BYTES = 10 * 10**6
_TIMES = 3


async def files(options: Namespace, report: Report) -> None:
    """the time and peak memory of a 10 MB file in and out, and a text message's calls"""
    rows, extra_calls = [], 0
    async with open_rig() as rig:
        for name, sim in rig.sims.items():
            row: list[object] = [name]
            for turn in (_file_in, _file_out):
                # A process's peak never falls, so each direction has its own.
                worker, chat = Function(rig, "worker", rig.environ), sim.open_chat()
                await _text(rig, chat, worker)
                calls_before = len(sim.calls)
                text = await _text(rig, chat, worker)
                extra_calls += sum(call.kind == "other" for call in sim.calls[calls_before:])
                answers = [await turn(rig, sim.open_chat(), worker) for _ in range(_TIMES)]
                worker.close()
                seconds = median(each.worker.ended - each.webhook.started for each in answers)
                cpu = median(each.worker.cpu for each in answers)
                row += [seconds, cpu, round(answers[-1].worker.megabytes)]
            rows.append([*row, round(text.worker.megabytes)])
    columns = ("in s", "CPU s", "peak MB", "out s", "CPU s", "peak MB", "text only, peak MB")
    table(f"A 10 MB PDF, webhook to turn's end: median of {_TIMES}", ("Channel", *columns), rows)
    report.at_most("Platform calls of a text message that are not its reply", extra_calls, 0)


async def _text(rig: Rig, chat: Chat, worker: Function) -> Answer:
    return await rig.ask(chat, steady_reply("files", 40, 1000, 0), worker)


async def _file_in(rig: Rig, chat: Chat, worker: Function) -> Answer:
    send = partial(chat.send_file, large_pdf(_BYTES), "large.pdf")
    reply = steady_reply("files", 40, 1000, 0)
    answer = await rig.ask(chat, reply, worker, send=send)
    if reply.request_chars < _BYTES:
        raise CannotRun(f"The file from {chat} did not reach the model.")
    return answer


async def _file_out(rig: Rig, chat: Chat, worker: Function) -> Answer:
    answer = await rig.ask(chat, f"/file {_BYTES}", worker)
    if [file.data for each in chat.messages for file in each.attachments] != [large_pdf(_BYTES)]:
        raise CannotRun(f"The file did not reach {chat} whole.")
    return answer
