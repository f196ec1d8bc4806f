"""The desk's tests need no AWS, platform or model: `answers` is what the model would say."""

import json
from datetime import date, timedelta

import pytest
from desk import STAFF, bot

from driplet.testing import BotTester, ToolCall

pytestmark = pytest.mark.looptime
DAY = 24 * 3600
# In the week after next.
MONDAY = date.today() + timedelta(days=14 - date.today().weekday())


def booking(day, hour):
    return [ToolCall("1", "book_repair", json.dumps({"day": str(day), "hour": hour}))]


async def test_a_booking_waits_for_yes_and_is_reminded_of():
    tester = BotTester(bot, answers=[booking(MONDAY, 10), "Done."])
    assert await tester.send("Monday at ten?") == [f"Book a repair on {MONDAY} at 10:00?"]
    assert tester.sent_elsewhere == []
    assert await tester.tap("Yes") == ["Done."]
    when = f"Monday {MONDAY:%d %B} at 10:00"
    assert tester.sent_elsewhere == [(STAFF, f"test:1 (User)\nBooked a repair for {when}.")]
    assert await tester.pass_time(5 * DAY) == []
    assert await tester.pass_time(10 * DAY) == [f"See you soon: your repair is on {when}."]


async def test_a_moved_booking_has_one_reminder():
    tester = BotTester(bot, answers=[booking(MONDAY, 10), "Done.", booking(MONDAY, 15), "Moved."])
    for text in ("Monday at ten?", "Make it three"):
        await tester.send(text)
        await tester.tap("Yes")
    [reminder] = await tester.pass_time(15 * DAY)
    assert reminder.endswith("at 15:00.")


async def test_a_sunday_is_not_booked():
    tester = BotTester(bot, answers=[booking(MONDAY - timedelta(days=1), 10), "We are closed."])
    await tester.send("Sunday at ten?")
    await tester.tap("Yes")
    assert (tester.state, tester.sent_elsewhere) == ({}, [])


async def test_once_a_person_is_called_messages_go_to_the_staff():
    call = ToolCall("1", "call_a_person", '{"summary": "A refund"}')
    tester = BotTester(bot, answers=[[call], "One moment."])
    assert await tester.send("I want my money back") == ["One moment."]
    assert await tester.send("It was order 7") == []
    assert [text for _, text in tester.sent_elsewhere] == [
        "test:1 (User)\nNeeds a person: A refund",
        "test:1 (User)\nIt was order 7",
    ]
