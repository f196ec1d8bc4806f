"""What a released version stored must open in every later one. Never regenerate these files.

format_1.jsonl is a table caught mid-flight: chat 1 has an answered question, a reply in the outbox
behind a 100 s pause, and a question waiting; chat 2 has a failure record.
"""

import base64
import json
from pathlib import Path

import pytest

from tests.world import World, dynamodb, paced, shown


def with_bytes(value):
    return {"B": base64.b64decode(value["B"])} if "B" in value else value


@pytest.mark.looptime
async def test_a_table_in_format_1_is_carried_on_from_where_it_stood():
    world = World(script=lambda request: paced("New"), epoch=1_798_000_010)
    for line in Path(__file__).with_name("format_1.jsonl").read_text().splitlines():
        dynamodb().put_item(
            TableName=world.table_name, Item=json.loads(line, object_hook=with_bytes)
        )
    chat = world.chat(id=1)
    (head,) = (item for item in world.items("head") if "inbox" in item)
    for entry in head["inbox"]["SS"]:
        world.start("telegram:1", entry)
    await world.settle()

    assert shown(chat) == ["Answer to second", "New"]
    assert chat.messages[0].runs[0]["styles"] == ["bold"]
    assert chat.calls[0].time > 1_798_000_100
    (request,) = world.model.requests
    asked = [message["content"] for message in request.body["messages"]]
    assert asked == ["first", "**Answer** to first", "second", "**Answer** to second", "third"]
    transcript = await world.transcript("telegram:1")
    assert [line.text for exchange in transcript for line in exchange.lines] == [*asked, "New"]
    assert [failure.conversation for failure in await world.failures()] == ["telegram:2"]
