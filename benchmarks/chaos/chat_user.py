"""A user on a chat platform, and that platform's way of delivering webhooks."""

import asyncio
import re
from contextlib import nullcontext
from functools import partial
from itertools import takewhile

from benchmarks.chaos.faults import Plan
from benchmarks.chaos.history import Asked
from benchmarks.chaos.output import labelled
from benchmarks.chaos.questions import WORDS_BEFORE_A_TAP, Question, word_in
from benchmarks.chaos.users import Product, User
from driplet.local.simulators import Call, Chat, Message, Webhook

_REDELIVERY_SECONDS = 2.0
_SHARED_PLACES = {"group": "telegram", "thread": "slack"}
_DISCORD_DEADLINE = 3.0


def words_of(message: Message) -> str:
    return " ".join([message.shown, *(word_in(file.data) for file in message.attachments)])


class ChatUser(User):
    def __init__(self, product: Product, plan: Plan, number: int, place: str) -> None:
        """`place` is a platform, "group" for a Telegram group, or "thread" for one on Slack."""
        sim = product.sims[_SHARED_PLACES.get(place, place)]
        self.chat: Chat = sim.open_chat(group=place in _SHARED_PLACES)
        key_end = self.chat.id
        if place == "thread":
            self.chat.say("A thread begins.", mention=False)
            key_end = self.chat.said[0].id
        super().__init__(product, plan, number, place, str(key_end))
        # Some bots are not subscribed to reports, and must do without.
        self.gets_reports = self.random.random() < 0.75
        # For each message id, when a report of it was first taken.
        self.reported_at: dict[object, float] = {}
        self._earlier: list[tuple[Webhook, str]] = []

    async def ask(self, asked: Asked, is_last: bool) -> None:
        self._aim(asked.question, is_last)
        webhook = self.chat.say(asked.question.text)
        asked.turned_down = not await self._deliver(asked, webhook, asked.question.name)

    async def post(self, asked: Asked, is_last: bool) -> None:
        self._aim(asked.question, is_last)
        await super().post(asked, is_last)

    def _aim(self, question: Question, is_last: bool) -> None:
        self.plan.aim(self.chat, question, partial(self.is_for, question), is_last, self.random)

    def is_for(self, question: Question, call: Call) -> bool:
        if call.text or call.kind != "send":
            return question.is_answered_in(call.text)
        # A file's call names no word, so it counts for the last answer that has files.
        earlier = " ".join(c.text for c in takewhile(lambda c: c is not call, self.chat.calls))
        with_files = [a.question for a in self.history.asked if a.question.kind == "files"]
        return [each for each in with_files if each.is_answered_in(earlier)][-1:] == [question]

    def sees_buttons(self, question: Question) -> bool:
        return self._with_buttons(question) is not None

    async def tap(self, asked: Asked, label: str, again_after: float | None) -> bool:
        name, message = asked.question.name, self._with_buttons(asked.question)
        assert message

        async def tap(number: int, after: float) -> bool:
            await asyncio.sleep(after)
            return await self._deliver(asked, self.chat.tap(label, message), f"{name} tap{number}")

        waits = [0] if again_after is None else [0, again_after]
        return any(await asyncio.gather(*(tap(*each) for each in enumerate(waits))))

    def _with_buttons(self, question: Question) -> Message | None:
        last_word = question.words[WORDS_BEFORE_A_TAP - 1]
        return next((m for m in self.chat.messages if m.choices and last_word in m.shown), None)

    async def _deliver(self, asked: Asked, webhook: Webhook, name: str) -> bool:
        """Returns whether it was taken."""
        is_discord, at = self.chat.sim.name == "discord", self.product.clock()
        fails = self.plan.strikes("starts", 0.05 if is_discord else 0.01, self.random)
        with self.product.aws_faults.outage("states", self.key_end) if fails else nullcontext():
            copies = [(webhook, name)]
            if not is_discord and self.plan.strikes("redeliveries", 0.3, self.random):
                copies.append(self.random.choice([*copies * 3, *self._earlier]))
            taken, *_ = await asyncio.gather(*(self._post(*copy) for copy in copies))
        self._earlier.append((webhook, name))
        self.redeliveries += len(copies) - 1
        if is_discord:  # It never delivers again, and a late answer voids the token.
            if self.product.clock() - at > _DISCORD_DEADLINE:
                asked.refused_by = "platform"
        elif not taken:
            await self._insist(webhook, name)
        return taken or not is_discord

    async def stop(self, asked: Asked) -> bool:
        # The button that shows may be on an earlier answer's message.
        showing = self.chat.stoppable()
        has_button = showing is not None and asked.question.is_answered_in(showing.shown)
        webhook = self.chat.press_stop() if has_button else self.chat.say("/stop")
        assert webhook
        if self.chat.sim.name == "discord":
            return await self._post(webhook, "")
        await self._insist(webhook, "")
        return True

    def sees(self, word: str, *, in_previews: bool) -> bool:
        draft = [self.chat.draft] if in_previews and self.chat.draft else []
        return any(re.search(rf"{word}\b", words_of(m)) for m in [*self.chat.messages[-8:], *draft])

    async def take_report(self, report: Webhook) -> None:
        call = next(call for call in reversed(self.chat.calls) if report in call.reports)
        # WhatsApp's statuses come with its messages, so a bot cannot be without the failed ones.
        if self.gets_reports or b'"failed"' in report.body:
            questions = (asked.question for asked in self.history.asked)
            about = " ".join(each.name for each in questions if self.is_for(each, call))
            await self._insist(report, f"{about} {call.message_id}")
            self.reported_at.setdefault(call.message_id, self.product.clock())

    async def _post(self, webhook: Webhook, label: str) -> bool:
        with labelled(label):
            return await self.product.deliver(self.chat, webhook) == 200

    async def _insist(self, webhook: Webhook, label: str) -> None:
        while not await self._post(webhook, label):
            self.redeliveries += 1
            await asyncio.sleep(_REDELIVERY_SECONDS)
