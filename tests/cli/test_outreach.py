"""`driplet send`, `pause` and `resume`, against the local stack."""

import pytest

from tests.local.held import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def chat(owner, stack):
    owner.deploy()
    chat = stack.sims["telegram"].open_chat()
    stack.deliver(chat, chat.say("hello"))
    eventually(lambda: chat.messages)
    return chat


def texts(chat):
    return [message.shown for message in chat.messages]


def test_it_sends_runs_jobs_pauses_and_resumes(owner, stack, chat):
    key = f"telegram:{chat.id}"
    assert owner.run("send", key, "**Hi**", "--id", "1")[0] == 0
    assert owner.run("send", key, "**Hi**", "--id", "1")[0] == 0
    eventually(lambda: len(chat.messages) == 2)
    assert owner.run("pause", key) == (0, f"{key} is paused for 60 minutes.\n")
    stack.deliver(chat, chat.say("anyone?"))
    assert owner.run("resume", key)[0] == 0
    assert owner.run("send", key, "--job", "ready", "--data", '{"bike": 7}')[0] == 0
    eventually(lambda: len(chat.messages) == 3)
    assert texts(chat) == ["OK.", "Hi", "Ready: {'bike': 7}"]

    for arguments, cause in [
        (("send", "telegram:404", "Hi"), "nobody has written"),
        (("pause", "telegram:404"), "nobody has written"),
        (("send", key, "--job", "raedy"), "no job 'raedy'; it has: ready"),
        (("send", key, "--job", "ready", "--data", "{"), "--data is not JSON"),
        (("send", key), "either a text or --job"),
    ]:
        status, output = owner.run(*arguments)
        assert (status != 0, cause in output) == (True, True), output
