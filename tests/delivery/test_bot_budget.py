import asyncio
from random import Random

import pytest

from driplet import CallLimit, stream_text
from driplet.delivery.bot_budget import InMemoryLaneStore, StoreUnavailable
from driplet.delivery.budget import Budget, InMemoryLedgerStore
from driplet.delivery.ledger import Rank, Stamp
from driplet.testing import MockChannel
from tests.world import paced, words

pytestmark = pytest.mark.looptime


def now():
    return asyncio.get_running_loop().time()


def chats(count, *limits, lanes=None):
    lanes = lanes or InMemoryLaneStore()
    return [Budget(limits, InMemoryLedgerStore(lanes), now) for _ in range(count)]


async def final(budget, call="send"):
    while not isinstance(slot := await budget.take(call, Rank.LAST_TEXT, 1), Stamp):
        await asyncio.sleep(slot + 1e-5)
    return slot.at


async def previews(budget, call="send", finished_by="edit"):
    return isinstance(await budget.take(call, Rank.PREVIEW, 1, 0, finished_by), Stamp)


@pytest.mark.parametrize("seed", range(5))
async def test_no_window_holds_more_calls_than_the_bots_limit(seed):
    random, limit, made = Random(seed), CallLimit(6, [1, 30][seed % 2], scope="bot"), []

    async def reply(budget):
        await asyncio.sleep(random.uniform(0, 5 * limit.seconds))
        for call in ["send", "edit", "edit"][: random.randint(0, 3)]:
            if not await previews(budget, call):
                break
            made.append(now())
            await asyncio.sleep(random.uniform(0, 2))
        await final(budget, "edit")
        made.append(now())

    await asyncio.gather(*map(reply, chats(30, limit)))
    assert len(made) > 30
    assert all(b - a >= limit.seconds for a, b in zip(made, made[limit.calls :], strict=False))


async def test_a_live_message_opens_only_with_the_slot_that_will_finish_it():
    budgets = chats(5, CallLimit(3, 60, ("edit",), scope="bot"))
    assert [await previews(budget) for budget in budgets] == [True] * 3 + [False] * 2
    await asyncio.sleep(8)
    assert not await previews(budgets[0], "edit")
    finals = [await final(budget, "edit") for budget in budgets[:3]]
    assert finals == pytest.approx([8] * 3, abs=0.01)


async def test_a_hold_is_kept_by_previews_and_given_back_if_unused():
    limits = CallLimit(1, 60, ("stop",), scope="bot"), CallLimit(9, 60, ("append",), scope="bot")
    first, second = chats(2, *limits)
    for _ in range(6):
        assert await previews(first, "append", "stop")
        await asyncio.sleep(50)
    assert not await previews(second, "append", "stop")
    first.release(1)
    await first.save()
    assert await previews(chats(1, *limits, lanes=first._ledgers.lanes)[0], "append", "stop")


async def test_previews_leave_room_for_final_text_and_never_pass_it():
    budgets = chats(16, CallLimit(8, 1, scope="bot"))
    assert sum([await previews(budget) for budget in budgets[:8]]) == 4
    assert [await final(budget) for budget in budgets[8:12]] == [0] * 4
    queued = asyncio.gather(*(final(budget) for budget in budgets[:8]))
    await asyncio.sleep(1.5)
    assert not await previews(budgets[-1])
    assert max(await queued) < 1.2


async def test_in_an_outage_final_text_goes_and_previews_wait():
    class Down(InMemoryLaneStore):
        async def load(self, *_):
            raise StoreUnavailable

        claim = extend = load

    (budget,) = chats(1, CallLimit(8, 1, scope="bot"), lanes=Down())
    assert not await previews(budget)
    assert await final(budget) == 0


async def test_a_pause_of_one_kind_of_call_lets_others_go():
    (budget,) = chats(1)
    await budget.pause(30, only="edit")
    assert await final(budget, "send") == 0
    assert await final(budget, "edit") == pytest.approx(30, abs=0.01)


async def test_targets_of_one_account_share_its_limits_in_a_process():
    def channel(account):
        return MockChannel("none", limits=(CallLimit(2, 5, scope="bot"),), account=account)

    channels = [channel(account) for account in ["shared"] * 4 + ["other"]]
    await asyncio.gather(*(stream_text(each, ["Hi"], typing=False) for each in channels))
    assert [round(each.calls[-1].at) for each in channels] == [0, 0, 5, 5, 0]


async def test_where_calls_are_scarce_a_full_message_needs_no_edit_to_end_it():
    channel, text = MockChannel("edit", limits=(CallLimit(20, 60),)), words(1500)
    await stream_text(channel, paced(text, per_second=5, size=40), typing=False)
    assert " ".join(channel.texts) == text and channel.texts[0].endswith(".")
    edits = [call.message.final for call in channel.calls if call.call == "edit"]
    assert len(channel.texts) == 3 and edits.count(True) <= 1
