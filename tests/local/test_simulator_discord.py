import json

import hikari
import pytest
from nacl.signing import VerifyKey

from .test_simulator_core import World, styled

ORIGINAL = "/messages/@original"
STOP = [{"type": 1, "components": [{"type": 2, "style": 4, "label": "Stop", "custom_id": "s"}]}]


@pytest.mark.parametrize("place", [{}, {"group": True}, {"group": True, "topic": 1}])
async def test_hikari_can_work_against_it(place):
    world = World()
    chat = world.sims["discord"].open_chat(**place)
    async with world.served():
        app = hikari.RESTApp(url=world.settings["DISCORD_API_URL"])
        await app.start()
        async with app.acquire(chat.sim.bot_token, "Bot") as rest:

            def read(webhook):
                signed = webhook.headers["x-signature-timestamp"].encode() + webhook.body
                key = VerifyKey(bytes.fromhex(world.settings["DISCORD_PUBLIC_KEY"]))
                key.verify(signed, bytes.fromhex(webhook.headers["x-signature-ed25519"]))
                return rest.entity_factory.deserialize_interaction(json.loads(webhook.body))

            ask = read(chat.say("why?"))
            assert (ask.command_name, ask.options[0].value) == ("ask", "why?")
            await ask.create_initial_response(hikari.ResponseType.DEFERRED_MESSAGE_CREATE)
            assert (chat.typing, chat.messages) == (True, [])
            row = rest.build_message_action_row().add_interactive_button(4, "s", label="Stop")
            await ask.edit_initial_response("be", component=row)
            click = read(chat.press_stop("B"))
            assert (click.custom_id, click.user.id != ask.user.id) == ("s", chat.group)
            await ask.edit_initial_response("because", components=[])
            assert (await ask.fetch_initial_response()).content == "because"
            await ask.execute(attachment=hikari.Bytes(b"the rest", "rest.md"))
            assert chat.messages[1].attachments[0].data == b"the rest"
            assert (chat.typing, chat.can_stop) == (False, False)
            row = rest.build_message_action_row().add_interactive_button(2, "y", label="Yes")
            for _ in range(2):
                await rest.create_message(chat.channel_id, "Go?", component=row, nonce="n")
            assert read(chat.tap("Yes")).message.content == "Go?"
            assert len(chat.messages) == 3
            command = rest.slash_command_builder("ask", "Ask the bot")
            (registered,) = await rest.set_application_commands(ask.application_id, [command])
            assert registered.name == "ask"
            with pytest.raises(hikari.BadRequestError):
                await rest.set_application_commands(ask.application_id, [command, command])
        await app.close()


@pytest.mark.parametrize(("answered_after", "last"), [(1, 200), (3.5, 404)])
async def test_a_token_works_only_once_a_timely_deferral_is_registered(answered_after, last):
    world = World(deferral_delay=2)
    chat = world.sims["discord"].open_chat()
    webhook = chat.say("hi")
    world.tokens[chat] = json.loads(webhook.body)["token"]
    assert (await world.send(chat)).json()["code"] == 10015
    world.now += answered_after
    chat.acknowledge(webhook, 200, b'{"type":5}')
    assert (await world.send(chat)).json()["code"] == 10015
    world.now += 2
    assert (await world.send(chat)).status_code == last


async def test_a_token_lasts_fifteen_minutes():
    world = World()
    chat = world.open("discord")
    world.now += 900
    assert (await world.send(chat)).json()["code"] == 50027


async def test_a_user_installed_app_gets_five_follow_ups_after_the_original():
    world = World()
    chat = world.open("discord", user_installed=True)
    assert await world.accepted(chat, 9, every=1) == 6
    assert chat.calls[-1].response["code"] == 40094


async def test_the_headers_tell_when_the_bucket_is_free():
    world = World()
    chat = world.open("discord")
    responses = [await world.send(chat) for _ in range(5)]
    assert [response.headers["x-ratelimit-remaining"] for response in responses] == list("43210")
    world.now += 0.75
    assert (await world.send(chat)).json()["retry_after"] == 1.25
    world.now += 1.25
    assert (await world.send(chat)).status_code == 200


async def test_every_edit_must_turn_mentions_off():
    world = World()
    chat = world.open("discord")
    quiet = {"content": "<@42> @everyone", "allowed_mentions": {"parse": []}}
    await world.discord(chat, "PATCH", ORIGINAL, json=quiet)
    assert chat.pings == []
    await world.discord(chat, "PATCH", ORIGINAL, json={"content": "<@42> @everyone!"})
    assert chat.pings == ["<@42>"]
    assert [call.kind for call in chat.calls] == ["send", "edit"]


async def test_a_click_can_update_its_message_and_a_deleted_one_is_unknown():
    world = World()
    chat = world.open("discord")
    await world.send(chat, "a", components=STOP)
    await world.discord(chat, "PATCH", ORIGINAL, json={"content": "b"})
    chat.acknowledge(chat.press_stop(), 200, {"type": 7, "data": {"components": []}})
    assert (chat.messages[0].text, chat.can_stop) == ("b", False)
    chat.delete(chat.messages[0].id)
    response = await world.discord(chat, "PATCH", ORIGINAL, json={"content": "c"})
    assert (response.status_code, response.json()["code"]) == (404, 10008)


async def test_markdown_is_read_as_discord_does():
    world = World()
    chat = world.open("discord")
    await world.send(chat, "# T\n***a*** \\*b\\* c_d_e __f__ [g](<https://x.org>)\n```py\n*h*\n```")
    (message,) = chat.messages
    assert message.shown == "T\na *b* c_d_e f g\n*h*"
    assert styled(message) == [
        ("T", "heading"),
        ("a", "bold", "italic"),
        ("f", "underline"),
        ("*h*", "pre"),
    ]
    assert {"text": "g", "styles": [], "url": "https://x.org"} in message.runs


async def test_the_application_needs_a_user_agent_and_the_bot_token():
    world = World()
    sim, url = world.sims["discord"], world.settings["DISCORD_API_URL"] + "/applications/@me"
    headers = {"user-agent": "DiscordBot (test, 1)"}
    assert (await world.http.get(url)).status_code == 403
    assert (await world.http.get(url, headers=headers)).status_code == 401
    headers["authorization"] = f"Bot {sim.bot_token}"
    change = {"interactions_endpoint_url": "https://bot.invalid/"}
    await world.http.patch(url, headers=headers, json=change)
    assert (await world.http.get(url, headers=headers)).json().items() >= change.items()
