"""Any fragments, timings, cancels and platform errors."""

import asyncio
from itertools import pairwise
from random import Random

import pytest

from driplet import CallLimit, MarkupRefused, RateLimited, Status, Unavailable, stream_text
from tests.delivery.helpers import STRATEGIES, Script, channel_for

LIMITS = (CallLimit(5, 5), CallLimit(20, 60), CallLimit(10, 8, ("draft", "typing")))


@pytest.mark.looptime
@pytest.mark.parametrize("seed", range(200))
async def test_a_reply_is_whole_and_within_every_limit(seed):
    random, cancel = Random(seed), asyncio.Event()
    strategy, latency = STRATEGIES[seed % 4], random.choice([0, 0.04, 0.7])
    channel = channel_for(
        strategy,
        max_text_length=random.choice([30, 120, 4096]),
        max_text_bytes=random.choice([None, 90]),
        limits=LIMITS,
        latency=latency,
        format="telegram",
    )
    units = [f"{random.choice('wé雪')}{n}" for n in range(random.randint(1, 120))]
    text = "".join(unit + random.choice([" ", " ", " ", ". ", "\n", "\n\n"]) for unit in units)
    errors = [RateLimited(random.uniform(0, 15)), Unavailable(maybe_sent=False), MarkupRefused()]
    steps, start = [], 0
    while start < len(text):
        size = random.randint(1, 30)
        steps += [text[start : start + size], random.choice([0, 0.02, 0.3, 0.3, 2, 25])]
        start += size
        if errors and random.random() < 0.1:
            steps.append(lambda error=errors.pop(): channel.fail(None, error))  # noqa: B008
        if random.random() < 0.05:
            steps.append(Status("Wait", keep=False))
        if random.random() < 0.01:
            steps.append(cancel.set)

    result = await stream_text(
        channel, Script(*steps), strategy=strategy, cancel=cancel, cursor="▌", min_chunk_chars=20
    )
    calls = channel.calls[:]
    await asyncio.sleep(100)

    assert text.startswith(result.text) and (result.cancelled or result.text == text)
    assert " ".join(channel.texts).split() == result.text.split()
    assert channel.calls == calls
    lasting = [call for call in calls if call.call in ("send", "edit", "delete")]
    assert calls[-1] is lasting[-1] or strategy == "edit"
    assert not any(call.error and "too long" in str(call.error) for call in calls)
    for earlier, later in pairwise(calls):
        pause = earlier.error.retry_after if isinstance(earlier.error, RateLimited) else 0
        assert later.at - earlier.at >= latency + pause - 1e-5
    for limit in LIMITS:
        at = [call.at for call in calls if call.call in limit.kinds]
        assert all(b - a >= limit.seconds for a, b in zip(at, at[limit.calls :], strict=False))
