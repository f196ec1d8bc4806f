import json
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.models.blocks import ActionsBlock, ButtonElement
from slack_sdk.models.messages.chunk import TaskUpdateChunk
from slack_sdk.signature import SignatureVerifier
from slack_sdk.web.async_client import AsyncWebClient

from driplet.local.simulators.records import Task

from .test_simulator_core import World, styled


async def test_slack_sdk_can_work_against_it():
    world = World()
    chat = world.sims["slack"].open_chat(group=True)
    other = chat.open_topic()
    webhook = other.say("a < b")
    clock = SimpleNamespace(now=lambda: world.now)
    verifier = SignatureVerifier(world.settings["SLACK_SIGNING_SECRET"], clock)
    assert verifier.is_valid_request(webhook.body, webhook.headers)
    event = json.loads(webhook.body)["event"]
    assert json.loads(other.say("more").body)["event"]["thread_ts"] == event["ts"]
    assert json.loads(other.twin(webhook).body)["event"]["ts"] == event["ts"]
    async with world.served():
        url = world.settings["SLACK_API_URL"] + "/"
        client = AsyncWebClient(world.settings["SLACK_BOT_TOKEN"], url)
        assert event["text"] == f"<@{(await client.auth_test())['user_id']}> a &lt; b"
        sent = await client.chat_postMessage(channel=chat.id, thread_ts=event["ts"], text="a")
        await client.chat_update(channel=chat.id, ts=sent["ts"], markdown_text="**b**")
        assert (styled(other.messages[0]), chat.messages) == ([("b", "bold")], [])
        with pytest.raises(SlackApiError, match="msg_too_long"):
            await client.chat_update(channel=chat.id, ts=sent["ts"], text="a" * 4001)
        await client.chat_delete(channel=chat.id, ts=sent["ts"])
        assert other.messages == []


async def test_only_unescaped_mentions_ping():
    world = World()
    chat = world.open("slack")
    await world.send(chat, "*a* &lt;!here&gt; &amp;lt; <https://x.org?a&amp;b|c> <!channel> <@U1>")
    (message,) = chat.messages
    assert chat.pings == ["<!channel>", "<@U1>"]
    assert message.shown.startswith("a <!here> &lt; c ")
    assert {"text": "c", "styles": [], "url": "https://x.org?a&b"} in message.runs


async def test_edits_share_one_budget_across_the_workspace():
    world = World()
    chats = [world.open("slack"), world.open("slack")]
    for chat in chats:
        await world.send(chat)

    def edit(number):
        chat = chats[number % 2]
        return world.slack("chat.update", channel=chat.id, ts=chat.messages[0].id, text="a")

    assert await world.accepted(chats[0], 60, 1, edit) == 50
    assert (await edit(0)).headers["retry-after"] == "10"


def in_thread(world):
    """A channel's thread, and the fields that start a stream in it."""
    chat = world.open("slack", group=True)
    asker = {"recipient_user_id": chat.posts[0]["user"], "recipient_team_id": chat.posts[0]["team"]}
    return chat, {"channel": chat.id, "thread_ts": chat.thread_ts, **asker}


async def error_of(world, method, **fields):
    return (await world.slack(method, **fields)).json().get("error")


@pytest.mark.filterwarnings("ignore:assistant.threads.setStatus is deprecated")
async def test_slack_sdk_can_stream_upload_and_offer_buttons():
    world = World(share_delay=0)
    chat, start = in_thread(world)
    async with world.served():
        url = world.settings["SLACK_API_URL"] + "/"
        client = AsyncWebClient(world.settings["SLACK_BOT_TOKEN"], url)
        await client.assistant_threads_setStatus(
            channel_id=chat.id, thread_ts=chat.thread_ts, status="is thinking"
        )
        assert chat.typing
        stream = await client.chat_stream(buffer_size=1, **start)
        await stream.append(chunks=[TaskUpdateChunk(id="a", title="Look", status="in_progress")])
        await stream.append(markdown_text="**bo")
        assert (chat.typing, chat.streaming) == (False, [stream.ts])
        await stream.stop(
            markdown_text="ld**",
            chunks=[TaskUpdateChunk(id="a", title="Looked", status="complete")],
            blocks=[ActionsBlock(elements=[ButtonElement(text="Yes", action_id="y", value="1")])],
        )
        await client.files_upload_v2(
            channel=chat.id, thread_ts=chat.thread_ts, content=b"\x89PNG", filename="a.png"
        )
        await chat.sim.idle()
    text, picture = chat.messages
    assert (styled(text), text.tasks) == ([("bold", "bold")], [Task("Looked", "complete")])
    assert (chat.streaming, text.edited) == ([], False)
    assert [(file.data, file.is_picture) for file in picture.attachments] == [(b"\x89PNG", True)]
    webhook, clock = chat.tap("Yes"), SimpleNamespace(now=lambda: world.now)
    verifier = SignatureVerifier(world.settings["SLACK_SIGNING_SECRET"], clock)
    assert verifier.is_valid_request(webhook.body, webhook.headers)
    (action,) = json.loads(parse_qs(webhook.body.decode())["payload"][0])["actions"]
    assert (action["action_id"], action["value"]) == ("y", "1")


async def test_a_stream_has_slacks_errors_and_closes_by_itself():
    world = World()
    chat, start = in_thread(world)
    for missing, error in (
        ("thread_ts", "invalid_arguments"),
        ("recipient_user_id", "missing_recipient_user_id"),
    ):
        assert await error_of(world, "chat.startStream", **start | {missing: None}) == error
    ts = (await world.slack("chat.startStream", **start, markdown_text="a")).json()["ts"]
    here, chunks = {"channel": chat.id, "ts": ts}, [{"type": "markdown_text", "text": "b"}]
    for fields, error in (
        ({}, "no_text"),
        ({"chunks": chunks}, "streaming_mode_mismatch"),
        ({"chunks": chunks, "markdown_text": "b"}, "cannot_provide_both_markdown_text_and_chunks"),
        ({"markdown_text": "é" * 5500}, "msg_too_long"),
        ({"markdown_text": "b", "ts": chat.thread_ts}, "message_not_owned_by_app"),
    ):
        assert await error_of(world, "chat.appendStream", **here | fields) == error
    assert await error_of(world, "chat.update", **here, text="b") == "streaming_state_conflict"
    world.now += 300
    assert await error_of(world, "chat.stopStream", **here) == "message_not_in_streaming_state"
    await world.slack("chat.update", **here, text="b")
    assert chat.messages[0].shown == "a", "its blocks stay unless the edit removes them"
    await world.slack("chat.update", **here, text="b", blocks=[])
    assert chat.messages[0].shown == "b"


async def test_the_stop_button_halts_streams_and_stays_until_the_app_takes_it_away():
    world = World()
    chat, start = in_thread(world)
    assert chat.press_stop() is None
    ts = (await world.slack("chat.startStream", **start, markdown_text="a")).json()["ts"]
    session = {"channel_id": chat.id, "thread_ts": chat.thread_ts}
    assert json.loads(chat.press_stop().body)["event"]["streaming_message_ts"] == [ts]
    assert await error_of(world, "chat.stopStream", channel=chat.id, ts=ts) == "stopped_by_user"
    assert chat.can_stop
    await world.slack("agents.sessions.setStatus", **session, status="active")
    assert not chat.can_stop


async def test_starts_are_limited_for_the_workspace_and_posts_for_each_channel():
    world = World()
    threads = [in_thread(world) for _ in range(21)]
    errors = [await error_of(world, "chat.startStream", **start) for _, start in threads]
    assert errors == [None] * 20 + ["ratelimited"]
    assert await world.accepted(threads[-1][0], 9) == 3
    assert await world.accepted(threads[0][0], 9) == 2


def button(label="a", action_id="a"):
    return {"type": "button", "action_id": action_id, "text": {"type": "plain_text", "text": label}}


@pytest.mark.parametrize(
    "block",
    [
        {"type": "actions", "elements": [button("a" * 76)]},
        {"type": "actions", "elements": [button(), button()]},
        {"type": "actions", "elements": [button(action_id=str(n)) for n in range(26)]},
        {"type": "section", "text": {"type": "mrkdwn", "text": "a" * 3001}},
        {"type": "carousel"},
    ],
)
async def test_blocks_past_their_limits_are_refused(block):
    world = World()
    assert (await world.send(world.open("slack"), blocks=[block])).json()[
        "error"
    ] == "invalid_blocks"
