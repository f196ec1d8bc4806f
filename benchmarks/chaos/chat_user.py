"""A user on a chat platform, and that platform's way of delivering webhooks."""

import asyncio
import re
from contextlib import nullcontext

from benchmarks.chaos.faults import Plan
from benchmarks.chaos.history import Asked
from benchmarks.chaos.output import delivering
from benchmarks.chaos.users import Product, User
from driplet.local.simulators import Chat, Webhook

_REDELIVERY_SECONDS = 2.0
_SHARED_PLACES = {"group": "telegram", "thread": "slack"}
_DISCORD_DEADLINE = 3.0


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
        self.redeliveries = 0
        self._earlier: list[tuple[Webhook, str]] = []

    async def ask(self, asked: Asked, is_last: bool) -> None:
        name = asked.question.name
        self.plan.aim(self.chat, asked.question, is_last, self.random)
        webhook, is_discord = self.chat.say(asked.question.text), self.chat.sim.name == "discord"
        fails = self.plan.strikes("starts", 0.05 if is_discord else 0.01, self.random)
        with self.product.aws_faults.outage("states", self.key_end) if fails else nullcontext():
            copies = [(webhook, name)]
            if not is_discord and self.plan.strikes("redeliveries", 0.3, self.random):
                copies.append(self.random.choice([*copies * 3, *self._earlier]))
            taken, *_ = await asyncio.gather(*(self._post(*copy) for copy in copies))
        self._earlier.append((webhook, name))
        self.redeliveries += len(copies) - 1
        if is_discord:  # It never delivers again, and a late answer voids the token.
            asked.turned_down = not taken
            if self.product.clock() - asked.at > _DISCORD_DEADLINE:
                asked.refused_by = "platform"
        elif not taken:
            await self._insist(webhook, name)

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
        return any(re.search(rf"{word}\b", m.shown) for m in [*self.chat.messages[-8:], *draft])

    async def take_report(self, report: Webhook) -> None:
        call = next(call for call in reversed(self.chat.calls) if report in call.reports)
        # WhatsApp's statuses come with its messages, so a bot cannot be without the failed ones.
        if self.gets_reports or b'"failed"' in report.body:
            names = [a.question.name for a in self.history.asked]
            about = " ".join(name for name in names if f"{name}w" in call.text)
            await self._insist(report, f"{about} {call.message_id}")
            self.reported_at.setdefault(call.message_id, self.product.clock())

    async def _post(self, webhook: Webhook, label: str) -> bool:
        token = delivering.set(label)
        try:
            return await self.product.deliver(self.chat, webhook) == 200
        finally:
            delivering.reset(token)

    async def _insist(self, webhook: Webhook, label: str) -> None:
        while not await self._post(webhook, label):
            self.redeliveries += 1
            await asyncio.sleep(_REDELIVERY_SECONDS)
