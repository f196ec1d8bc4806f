"""examples/support_desk, between the WhatsApp and Slack simulators."""

import asyncio
import json
import re
from datetime import date, timedelta

import pytest

from examples.support_desk import desk
from tests.world import World, shown

pytestmark = pytest.mark.looptime


@pytest.fixture
def open_desk(monkeypatch):
    async def open_desk():
        world = World(desk.bot)
        staff = world.chat("slack", group=True)
        [advice] = await world.ask(staff, "Hello")
        monkeypatch.setattr(desk, "STAFF", re.search('"(slack:.*)"', advice)[1])
        return world, world.chat("whatsapp"), staff

    return open_desk


async def test_a_booking_reaches_the_staff_and_its_reminder_is_a_template(open_desk):
    world, customer, staff = await open_desk()
    world.sims["whatsapp"].templates["repair_reminder", "en_US"] = "Reminder: {}"
    monday = date.today() + timedelta(days=14 - date.today().weekday())
    await world.ask(customer, f"call book_repair {json.dumps({'day': str(monday), 'hour': 10})}")
    await world.deliver(customer, customer.tap("Yes"))
    await world.settle()
    when = f"Monday {monday:%d %B} at 10:00"
    assert shown(staff)[-1].endswith(f"\nBooked a repair for {when}.")
    assert shown(customer)[-1] == f"Reminder: {when}"
    assert await world.failures() == []


async def test_staff_answer_from_a_thread_and_give_the_customer_back(open_desk):
    world, customer, staff = await open_desk()

    async def say(chat, text, **options):
        before = len(customer.messages)
        await world.say(chat, text, **options)
        await asyncio.sleep(30)
        return shown(customer)[before:]

    await say(customer, 'call call_a_person {"summary": "A refund"}')
    assert await say(customer, "Order 7, not whatsapp:1/2") == []
    post = staff.messages[-1]
    assert post.shown.endswith("\nOrder 7, not whatsapp:1/2") and post.reply_to is None
    staff.thread_ts = post.id
    assert await say(staff, "Ann here.") == ["Ann here."]
    assert await say(staff, "It is refunded.") == ["It is refunded."]
    assert await say(staff, "/done") == ["The assistant is back. Is there anything else?"]
    assert (await say(customer, "Hello"))[0].startswith("Hello! ")
    assert await world.failures() == []
