"""`connect` and `doctor` against accounts that start as new ones do."""

import time

import pytest

from tests.cli.accounts import PAGE_TOKEN, findings, link_page
from tests.cli.conftest import API

pytestmark = pytest.mark.slow

PAGE_FIELDS = ["messages", "message_echoes", "messaging_postbacks", "messaging_referrals"]
PAGE_FIELDS += ["messaging_handovers", "standby"]
INSTAGRAM_FIELDS = ["messages", "messaging_postbacks", "messaging_referral"]
INSTAGRAM_FIELDS += ["messaging_handover", "standby"]


@pytest.fixture
def set_up(owner, stack):
    def set_up(name, **changes):
        owner.deploy()
        owner.store("LLM", "META", name.upper(), **changes)
        return stack.sims[name].account

    return set_up


def connect(owner, name, typed=""):
    code, output = owner.run("connect", name, typed=typed)
    assert code == 0, output
    return output


def test_whatsapp_fails_until_connect_has_subscribed_and_registered(owner, set_up):
    account = set_up("whatsapp")
    account.registered = False
    _, failed = findings(owner)
    assert failed.keys() == {"whatsapp delivery", "whatsapp account"}
    assert "not subscribed to the app; run `driplet connect whatsapp`" in failed["whatsapp account"]

    assert "1. +1 555-000-0001 is not registered" in connect(owner, "whatsapp", "\n")
    assert account.destination() is None
    assert "not registered" in findings(owner)[1]["whatsapp account"]

    output = connect(owner, "whatsapp", "246810\n")
    assert "Connected." in output and "246810" not in output
    assert account.destination() == f"{API}/webhooks/whatsapp"
    assert findings(owner) == ({}, {})


def test_whatsapps_overrides_are_found_and_moved_only_with_consent(owner, set_up):
    account = set_up("whatsapp")
    connect(owner, "whatsapp")
    account.account_override = "https://old.invalid/hook"
    assert "to old.invalid" in findings(owner)[1]["whatsapp account"]
    assert owner.run("connect", "whatsapp", typed="n\n")[0] == 1
    assert account.destination() == "https://old.invalid/hook"
    connect(owner, "whatsapp", "y\n")
    assert account.destination() == f"{API}/webhooks/whatsapp"
    account.number_override = "https://old.invalid/hook"
    assert "a webhook of its own" in findings(owner)[1]["whatsapp account"]


def test_a_token_that_names_no_business_account_needs_the_setting(owner, set_up):
    account = set_up("whatsapp")
    account.token_lists_accounts = False
    assert "secrets set WHATSAPP_ACCOUNT_IDS" in owner.run("connect", "whatsapp")[1]
    assert "WHATSAPP_ACCOUNT_IDS" in findings(owner)[1]["whatsapp account"]
    owner.store(WHATSAPP_ACCOUNT_IDS=account.id)
    connect(owner, "whatsapp")
    assert account.destination() == f"{API}/webhooks/whatsapp"


@pytest.mark.parametrize(
    ("name", "fault", "advice"),
    [
        ("whatsapp", {"scopes": {"whatsapp_business_management"}}, "whatsapp_business_messaging"),
        ("whatsapp", {"scopes": {"whatsapp_business_messaging"}}, "whatsapp_business_management"),
        ("whatsapp", {"app_secret": "another app's"}, "META_APP_SECRET is not the secret"),
        ("messenger", {"scopes": {"pages_manage_metadata"}}, "lacks pages_messaging"),
        ("messenger", {"token_type": "USER"}, "not a Page's"),
        ("messenger", {"tokens": {}}, "secrets set MESSENGER_ACCESS_TOKEN"),
    ],
)
def test_connect_names_a_token_that_cannot_answer(owner, set_up, name, fault, advice):
    account = set_up(name)
    vars(account).update(fault)
    code, output = owner.run("connect", name)
    assert (code, account.webhooks) == (1, {})
    assert advice in output


def test_messenger_gets_every_field_and_keeps_those_it_had(owner, set_up):
    account = set_up("messenger")
    account.fields = ["feed"]
    assert findings(owner)[1].keys() == {"messenger delivery", "messenger account"}
    assert "1. Pass App Review" in connect(owner, "messenger")
    assert {account.destination(name) for name in PAGE_FIELDS} == {f"{API}/webhooks/messenger"}
    assert "feed" in account.fields

    account.fields.remove("message_echoes")
    account.tokens = dict.fromkeys(account.tokens, time.time() + 3600 * 24)
    account.webhooks["page"]["active"] = False
    warned, failed = findings(owner)
    assert "message_echoes" in warned["messenger account"]
    assert "expires in 24 hours" in warned["messenger token"]
    assert "switched the webhook off" in failed["messenger delivery"]


def test_a_page_token_that_may_only_send_passes(owner, set_up):
    set_up("messenger").scopes = {"pages_messaging"}
    assert "subscribe the Page to messages, message_echoes" in connect(owner, "messenger")
    warned, failed = findings(owner)
    assert (list(warned), failed) == (["messenger account"], {})


def test_a_webhook_that_meta_will_not_set_becomes_a_step(owner, stack, set_up):
    async def unreachable(url, query):
        return ""

    set_up("messenger").fetch = unreachable
    output = connect(owner, "messenger")
    assert "Callback verification failed" in output and "Connected" not in output
    assert f"Verify token: {stack.settings['META_VERIFY_TOKEN']}" in output


def test_instagram_login_is_subscribed_and_told_the_rest(owner, stack, set_up):
    account = set_up("instagram")
    assert list(findings(owner)[1]) == ["instagram account"]
    output = connect(owner, "instagram")
    assert account.fields == INSTAGRAM_FIELDS
    steps = (f"{API}/webhooks/instagram", "2. In the Instagram app", "3. Publish the app")
    assert all(part in output for part in (*steps, stack.settings["META_VERIFY_TOKEN"]))

    account.allows_message_access = False
    owner.resources.remove("RenewalFunction")
    warned, failed = findings(owner)
    assert list(warned) == ["instagram delivery"]
    assert "Allow access to messages" in failed["instagram token"]
    assert "driplet upgrade" in failed["instagram renewal"]


@pytest.mark.parametrize("checks_proofs", [True, False])
def test_instagram_login_with_only_metas_secret_fails(owner, set_up, checks_proofs):
    set_up("instagram", INSTAGRAM_APP_SECRET=" ").checks_proofs = checks_proofs
    assert "secrets set INSTAGRAM_APP_SECRET" in findings(owner)[1]["instagram secret"]


def test_instagram_by_a_linked_page_is_connected_by_the_api(owner, stack, set_up):
    set_up("instagram", INSTAGRAM_ACCESS_TOKEN=PAGE_TOKEN)
    account = link_page(stack)
    connect(owner, "instagram")
    assert {account.destination(name) for name in INSTAGRAM_FIELDS} == {f"{API}/webhooks/instagram"}
    assert findings(owner) == ({}, {})
    owner.store(INSTAGRAM_API_URL=" ")
    assert "needs INSTAGRAM_API_URL" in owner.run("connect", "instagram")[1]
