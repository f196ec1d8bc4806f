"""Decides which call meets which fault."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from random import Random

from .chat import Call, Fault
from .faults import LastingFault


@dataclass(eq=False)
class _Rule:
    fault: Fault
    kinds: Collection[str] | None
    after: int
    times: int | None
    when: Callable[[Call], bool] | None
    ends: float | None = None

    def matches(self, call: Call) -> bool:
        return (
            (self.kinds is None or call.kind in self.kinds)
            and self.fault.suits(call)
            and (self.when is None or self.when(call))
        )


class Schedule:
    """Rules are filed by chat and dropped when spent, so a call looks at few of them."""

    def __init__(self) -> None:
        self._rules: dict[object, list[_Rule]] = {}
        self._random: tuple[int, float, Sequence[Fault]] | None = None
        self._dice: dict[int, Random] = {}

    def add(
        self,
        fault: Fault,
        chat: object,
        kinds: Collection[str] | None,
        after: int,
        times: int | None,
        when: Callable[[Call], bool] | None,
    ) -> None:
        self._rules.setdefault(chat, []).append(_Rule(fault, kinds, after, times, when))

    def randomise(self, seed: int, rate: float, faults: Sequence[Fault]) -> None:
        self._random, self._dice = (seed, rate, faults), {}

    def fault_for(self, call: Call) -> Fault | None:
        """The fault that this call meets on arrival, or will meet if it takes effect."""
        return self._scheduled(call, after_effect=False) or self._roll(call)

    def fault_after_effect(self, call: Call) -> Fault | None:
        """Asked only once the call has taken effect, so that a refused one uses up no rule."""
        return self._scheduled(call, after_effect=True)

    def _scheduled(self, call: Call, *, after_effect: bool) -> Fault | None:
        for scope in dict.fromkeys((call.chat, None)):
            rules = self._rules.get(scope, [])
            for rule in list(rules):
                if rule.fault.after_effect != after_effect or not rule.matches(call):
                    continue
                if rule.ends is not None and call.time < rule.ends:
                    return rule.fault
                if rule.times == 0:
                    rules.remove(rule)
                elif rule.after:
                    rule.after -= 1
                else:
                    if rule.times is not None:
                        rule.times -= 1
                    if isinstance(rule.fault, LastingFault):
                        rule.ends = call.time + rule.fault.seconds
                    return rule.fault
        return None

    def _roll(self, call: Call) -> Fault | None:
        if self._random is None or call.chat is None:
            return None
        seed, rate, faults = self._random
        # Dice per chat: a chat's faults do not depend on how the chats interleave.
        number = call.chat.room.number
        if number not in self._dice:
            self._dice[number] = Random(f"{seed}:{number}")
        dice = self._dice[number]
        if dice.random() >= rate or not (fault := dice.choice(faults)).suits(call):
            return None
        if isinstance(fault, LastingFault) and fault.seconds:
            self._rules.setdefault(call.chat, []).append(
                _Rule(fault, None, 0, 0, None, ends=call.time + fault.seconds)
            )
        return fault
