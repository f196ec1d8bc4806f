"""Everything that goes wrong, in groups that `--faults` can pick from."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random

from benchmarks.chaos.questions import CURSOR, FILES, Question
from driplet.local.simulators import (
    Blocked,
    Call,
    Chat,
    DisguisedBlock,
    DropConnection,
    DropRequest,
    ExpiredToken,
    Fault,
    GatewayError,
    LateApply,
    Outage,
    PaymentProblem,
    RateLimit,
    Simulator,
    SlowAnswer,
    TemporaryError,
    UnknownError,
)

# How long Driplet promises to wait for a platform's answer.
PATIENCE = 60.0
META = ("whatsapp", "messenger", "instagram")

# Any call to a chat may meet one of these.
_RANDOM: dict[str, tuple[Fault, ...]] = {
    "throttles": (RateLimit(1), RateLimit(3), RateLimit(12)),
    "outages": (Outage(), Outage(5), GatewayError(20, applied=False)),
    "drops": (DropRequest(), DropRequest(8)),
    "lost-answers": (DropConnection(), DropConnection(8), GatewayError(status=504), UnknownError()),
    "slow-answers": (SlowAnswer(11),),
    "late-calls": (LateApply(15),),
}
_RATE_OF_EACH = 0.003
# One answer's sends meet one of these, so many times in a row.
_RUNS: dict[str, tuple[tuple[Fault, int], ...]] = {
    "drops": ((DropRequest(), 2), (DropRequest(), 8)),
    "lost-answers": ((DropConnection(), 8), (UnknownError(), 8)),
    "slow-answers": ((SlowAnswer(11), 5), (SlowAnswer(PATIENCE + 5), 1)),
}
# Every call to the platform meets it, so a bot can tell that a resend would be wasted.
PLATFORM_DOWN = GatewayError(40, applied=False)
_LATE_EDITS = (LateApply(15), LateApply(15), LateApply(PATIENCE + 5))
_REFUSALS: dict[str, tuple[Fault, ...]] = {
    "telegram": (Blocked(),),
    "whatsapp": (PaymentProblem(), PaymentProblem(in_status=True)),
    "messenger": (DisguisedBlock(), Blocked()),
    "instagram": (DisguisedBlock(), Blocked()),
    "discord": (ExpiredToken(),),
}
GROUPS = (*_RANDOM, "refusals", "redeliveries", "kills", "freezes", "store", "starts")


@dataclass(frozen=True)
class Plan:
    seed: int
    groups: Collection[str] = GROUPS
    # Multiplies every fault's chance, so that a short run meets them too.
    intensity: float = 1.0

    def strikes(self, group: str, chance: float, random: Random) -> bool:
        return random.random() < chance * self.intensity and group in self.groups

    def unsettle(self, sim: Simulator) -> None:
        faults = [fault for group in self.groups for fault in _RANDOM.get(group, ())]
        if sim.name in META and "lost-answers" in self.groups:
            faults += [TemporaryError(), TemporaryError(applied=False)]
        if faults:
            sim.inject_random(self.seed, _RATE_OF_EACH * len(faults) * self.intensity, faults)

    def aim(
        self,
        chat: Chat,
        question: Question,
        answers: Callable[[Call], bool],
        is_last: bool,
        random: Random,
    ) -> None:
        """Perhaps sets one fault to wait for a call that `answers` this question."""

        def sends_file(call: Call) -> bool:
            return answers(call) and not call.text

        def previews(call: Call) -> bool:
            return answers(call) and CURSOR in call.text

        sim, refusals = chat.sim, _REFUSALS.get(chat.sim.name)
        # These last, so only a conversation's last question gets one.
        if is_last and refusals and not chat.group and self.strikes("refusals", 0.3, random):
            sim.inject(random.choice(refusals), chat, when=answers)
        elif self.strikes("outages", 0.005, random):
            sim.inject(PLATFORM_DOWN)
        elif question.kind == "files" and (
            groups := [g for g in _RUNS if self.strikes(g, 0.1, random)]
        ):
            fault, _ = random.choice(_RUNS[random.choice(groups)])
            sim.inject(fault, chat, "send", after=random.randrange(FILES), when=sends_file)
        elif self.strikes("late-calls", 0.15, random):
            sim.inject(random.choice(_LATE_EDITS), chat, "edit", when=previews)
        elif groups := [group for group in _RUNS if self.strikes(group, 0.015, random)]:
            fault, times = random.choice(_RUNS[random.choice(groups)])
            sim.inject(fault, chat, "send", times=times, when=answers)


class AwsFaults:
    """Decides what a call to DynamoDB, S3 or Step Functions meets."""

    # A write whose answer is "lost" has been made. A "late" one is made after its caller gave up.
    _BLIPS = (("throttled", 0.005), ("lost", 0.002), ("late", 0.0005))

    def __init__(self, plan: Plan) -> None:
        self._plan, self._random = plan, Random(plan.seed)
        self._outages: list[tuple[str, re.Pattern[str]]] = []
        self.met: Counter[str] = Counter()

    @contextmanager
    def outage(self, service: str, key_end: str) -> Iterator[None]:
        """For one conversation only, so that the checker knows which had an excuse."""
        self._outages.append(outage := (service, re.compile(rf'{key_end}\\?"')))
        try:
            yield
        finally:
            self._outages.remove(outage)

    def fault_for(self, service: str, request_json: str) -> str | None:
        fault = None
        if any(down == service and key.search(request_json) for down, key in self._outages):
            fault = "down"
        elif service == "s3":
            fault = (
                self._random.choice(["down", "lost"])
                if self._plan.strikes("store", 0.1, self._random)
                else None
            )
        elif service == "dynamodb":
            met = (
                n for n, chance in self._BLIPS if self._plan.strikes("store", chance, self._random)
            )
            fault = next(met, None)
        if fault:
            self.met[f"{service} {fault}"] += 1
        return fault
