import asyncio
import gc
import weakref
from random import Random

import pytest

from driplet import CallLimit, File
from driplet.chat.incoming import Message
from driplet.delivery.budget import Budget
from driplet.delivery.ledger import Rank, Stamp
from driplet.store.archive import FailedTurn
from driplet.store.files import FileBucket
from driplet.store.lease import LEASE_SECONDS, Busy, acquire
from driplet.store.ledgers import TableLedgerStore
from driplet.store.transcripts import Transcripts
from driplet.turn.store import LeaseLost
from driplet.turn.transcript import Exchange
from tests.world import Instance, World

pytestmark = pytest.mark.looptime


async def waiting_world():
    world = World()
    entry = await world.services.inbox.accept(Message("test", "1", "c", "c", "user", "text"))
    return world, world.services.table, entry


async def test_of_many_racers_one_gets_the_lease():
    _, table, _ = await waiting_world()
    leases = await asyncio.gather(*(acquire(table, "c", str(n)) for n in range(10)))
    assert sum(not isinstance(lease, Busy) for lease in leases) == 1


@pytest.mark.parametrize("write", ["write_journal", "end_turn", "release", "release_if_idle"])
async def test_every_write_of_a_replaced_holder_is_refused(write):
    world, table, entry = await waiting_world()
    stale = await acquire(table, "c", "execution")
    await acquire(table, "c", "execution")
    before = world.items()
    arguments = {"write_journal": ([entry], [["noted", "a", 1]]), "end_turn": ([entry],)}
    with pytest.raises(LeaseLost):
        await getattr(stale, write)(*arguments.get(write, ()))
    assert world.items() == before


async def test_a_holder_stops_before_its_lease_can_be_taken():
    _, table, _ = await waiting_world()
    lease = await acquire(table, "c", "one")
    await asyncio.sleep(LEASE_SECONDS - 1)
    assert not lease.is_surely_held
    assert isinstance(await acquire(table, "c", "two"), Busy)
    await asyncio.sleep(1)
    assert not isinstance(await acquire(table, "c", "two"), Busy)


@pytest.mark.parametrize("seed", range(5))
async def test_a_journal_of_any_size_reads_back_whole_across_holders(seed):
    random, written = Random(seed), []
    _, table, entry = await waiting_world()
    for _ in range(4):
        lease = await acquire(table, "c", "execution")
        assert await lease.read_journal() == written
        for _ in range(random.randint(1, 4)):
            size = random.choice([1, 100, 9_000, 250_000])
            entries = [["noted", "\u2028\n雪", random.randbytes(size).hex()]]
            await lease.write_journal([entry], entries)
            written += entries


@pytest.mark.parametrize("seed", range(5))
async def test_workers_that_share_a_ledger_never_exceed_a_limit_or_a_pause(seed):
    world, limits = World(), (CallLimit(3, 2), CallLimit(8, 10))
    calls, pauses = [], []

    async def worker(number):
        random = Random(f"{seed}:{number}")
        budget = Budget(limits, TableLedgerStore(Instance(world).table, "chat"), world.clock)
        for _ in range(6):
            rank = random.choice([Rank.NEW_TEXT, Rank.PREVIEW])
            while not isinstance(slot := await budget.take("edit", rank, number), Stamp):
                await asyncio.sleep(slot + 1e-4)
            calls.append(slot.at)
            if random.random() < 0.2:
                until = world.clock() + (seconds := random.uniform(0, 8))
                await budget.pause(seconds)
                pauses.append((world.clock(), until))

    await asyncio.gather(*map(worker, range(4)))
    calls.sort()
    for limit in limits:
        assert all(
            b - a >= limit.seconds for a, b in zip(calls, calls[limit.calls :], strict=False)
        )
    assert pauses and not any(start < at < end - 0.001 for at in calls for start, end in pauses)


async def test_a_call_is_counted_once_after_another_worker_has_written():
    world, limits = World(), (CallLimit(9, 60),)
    one, two = (
        Budget(limits, TableLedgerStore(world.services.table, "c"), world.clock) for _ in "12"
    )
    await asyncio.sleep(0.0123)
    slot = await one.take("send", Rank.NEW_TEXT, 1)
    await two.take("send", Rank.NEW_TEXT, 2)
    one.answered(slot)
    await one.save()
    assert len(one.ledger.stamps) == 2


async def test_an_expired_item_is_absent_though_dynamodb_still_has_it():
    world, table, _ = await waiting_world()
    await table.put(table.item(("c", "x"), 10))
    await asyncio.sleep(11)
    assert await table.get(("c", "x")) == {} and len(world.items("x")) == 1


async def test_an_item_of_a_newer_format_is_refused_by_name():
    _, table, _ = await waiting_world()
    await table.put(table.item(("c", "x"), 10) | {"v": 3})
    with pytest.raises(ValueError, match="format 3"):
        await table.get(("c", "x"))


async def test_forgetting_erases_one_conversation_only():
    world, table, entry = await waiting_world()
    archive = world.services.archive
    for conversation in ("c", "c:2"):
        failure = FailedTurn(conversation, conversation, [entry], "reason", 0)
        history = Transcripts(table, 1).items(conversation, Exchange("t", 0, "answered", []))
        await table.put_all([archive.failure_item(failure), *history])
    assert await archive.forget("c") == 4
    assert [failure.conversation for failure in await world.failures()] == ["c:2"]
    assert {item["pk"]["S"] for item in world.items()} == {"c:2", "failures"}


async def test_the_files_of_ended_turns_do_not_pile_up():
    async def transport(operation, params):
        return {}

    bucket, alive = FileBucket("files", transport), []
    gc.disable()
    try:
        for number in range(3):
            turn = [File(bytes([number]) * 3 * 10**6, "a.pdf")]
            turn.append(turn)
            alive.append(weakref.ref(turn[0]))
            await bucket.put("telegram:1", turn[0])
    finally:
        gc.enable()
    assert alive[0]() is None
