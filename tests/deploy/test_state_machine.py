"""The deployed definition, with each kind of failure that Lambda can give it."""

import asyncio

import pytest

from tests.state_machine import Execution, StateError
from tests.world import DEFINITION, World, shown

pytestmark = pytest.mark.looptime

JOB = {"conversation": "telegram:1", "entry": "1-a"}
THROTTLED = StateError("Lambda.TooManyRequestsException")
CRASHED = StateError("Runtime.ExitError")


async def calls_for(*outcomes, definition=DEFINITION):
    """When the worker is called, and whether to give up. After `outcomes`, it is done."""
    clock, calls, rest = asyncio.get_running_loop().time, [], iter(outcomes)
    began = clock()

    async def worker(event):
        calls.append((round(clock() - began, 1), "give_up" in event))
        if isinstance(outcome := next(rest, {"wait": 0}), Exception):
            raise outcome
        return await asyncio.Event().wait() if outcome == "hang" else outcome

    await Execution(definition, worker, clock).run(JOB)
    return calls


async def test_throttling_is_waited_out_and_uses_up_no_retry_for_a_crash():
    calls = await calls_for(*[THROTTLED] * 7, *[CRASHED] * 4)
    assert [at for at, _ in calls[:8]] == [0, 1, 3, 7, 15, 31, 61, 91]
    assert [gives_up for _, gives_up in calls] == [False] * 12


async def test_a_turn_that_keeps_crashing_is_given_up():
    calls = await calls_for(*[CRASHED] * 5)
    assert [gives_up for _, gives_up in calls] == [False] * 5 + [True]


async def test_a_worker_that_cannot_run_at_all_is_tried_again_later():
    *_, (last_failure, _), (at, gives_up) = await calls_for(*[CRASHED] * 9)
    assert (round(at - last_failure), gives_up) == (600, True)


async def test_an_outage_fails_the_execution_only_after_its_message_has_expired():
    began = asyncio.get_running_loop().time()
    with pytest.raises(StateError, match="history is full"):
        await calls_for(*[CRASHED] * 25_000)
    assert 9 < (asyncio.get_running_loop().time() - began) / 86_400 < 12


async def test_a_worker_that_hangs_is_replaced_and_one_that_asks_to_wait_is_woken():
    assert await calls_for("hang", {"wait": 40}) == [(0, False), (911, False), (951, False)]


@pytest.mark.parametrize("result", [{}, {"wait": 1.5}, None])
async def test_a_result_that_step_functions_cannot_use_ends_the_execution(result):
    with pytest.raises(StateError, match=r"States\.Runtime"):
        await calls_for(result)


async def test_no_field_of_a_definition_is_ignored():
    states = {"Work": {"Type": "Task", "HeartbeatSeconds": 5, "End": True}}
    with pytest.raises(ValueError, match="HeartbeatSeconds"):
        await calls_for(definition={"StartAt": "Work", "States": states})


async def test_a_message_is_answered_after_five_minutes_with_no_free_instance():
    async def script(request):
        yield "Here."

    world = World(script=script)
    world.concurrency, chat = 0, world.chat()
    await world.say(chat, "hello")
    await asyncio.sleep(300)
    assert shown(chat) == []
    world.concurrency = 1
    await world.settle()
    assert (shown(chat), await world.failures()) == (["Here."], [])
