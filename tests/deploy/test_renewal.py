"""The renewal function, with the template's variables and held to its role."""

from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest

from driplet.chat.errors import Refused
from driplet.local.simulators import SIMULATORS, transport
from driplet.local.simulators.meta_account import DAY
from driplet.runtime import renewal
from driplet.runtime.services import Services
from tests.deploy.template import STACK, Resolved

TEMPLATE, FUNCTION = Resolved(), "RenewalFunction"
PATH = f"/driplet/{STACK}"
TOKEN = f"{PATH}/INSTAGRAM_ACCESS_TOKEN"


def allowed(action, name):
    arn = f"arn:aws:ssm:us-east-1:123456789012:parameter{name}"
    return TEMPLATE.allows(FUNCTION, f"ssm:{action}", arn)


class Ssm:
    def __init__(self, clock):
        self.clock, self.items = clock, {}

    def get_parameters(self, Names, WithDecryption):
        assert WithDecryption and all(allowed("GetParameters", name) for name in Names)
        return {"Parameters": [self.items[name] for name in Names if name in self.items]}

    def put_parameter(self, Name, Value, Type, Overwrite):
        assert (Type, Overwrite) == ("SecureString", True) and allowed("PutParameter", Name)
        self.store(Name, Value)

    def store(self, name, value):
        version = self.items.get(name, {}).get("Version", 0) + 1
        when = datetime.fromtimestamp(self.clock(), UTC)
        self.items[name] = {
            "Name": name,
            "Value": value,
            "Version": version,
            "LastModifiedDate": when,
        }


@pytest.fixture
def stack():
    stack = SimpleNamespace(now=1_800_000_000.0)
    stack.sim = SIMULATORS["instagram"](clock=lambda: stack.now)
    stack.sim.account.tokens[stack.sim.token] = stack.now + 60 * DAY
    stack.ssm = Ssm(stack.sim.clock)
    stack.ssm.store(TOKEN, stack.sim.token)
    stack.http = httpx.AsyncClient(transport=transport(stack.sim.app))

    async def run_after(days):
        stack.now += days * DAY
        services = Services(TEMPLATE.variables(FUNCTION), stack.sim.clock)
        services.aws_client, services.http = lambda _: stack.ssm, lambda: stack.http
        await renewal.renew_instagram_token(services)

    stack.run_after = run_after
    return stack


async def test_the_stored_token_outlives_its_sixty_days(stack):
    await stack.run_after(0.5)
    assert stack.sim.calls == []
    for _ in range(70):
        await stack.run_after(1)
    expires = stack.sim.account.tokens[stack.ssm.items[TOKEN]["Value"]]
    assert expires - stack.now >= 58 * DAY
    assert {call.status for call in stack.sim.calls} == {200}


async def test_a_pages_token_or_none_is_left_alone(stack):
    stack.ssm.store(TOKEN, "EAA-of-a-page")
    await stack.run_after(2)
    stack.ssm.items.clear()
    await stack.run_after(2)
    assert (stack.sim.calls, stack.ssm.items) == ([], {})


async def test_a_token_that_the_owner_stores_meanwhile_is_kept(stack):
    async def store_another(response):
        stack.ssm.store(TOKEN, "the-owners")

    stack.http.event_hooks["response"].append(store_another)
    await stack.run_after(2)
    assert stack.ssm.items[TOKEN]["Value"] == "the-owners"


async def test_a_refusal_fails_the_function_and_shows_no_token(stack):
    with pytest.raises(Refused, match="error 190") as refusal:
        await stack.run_after(61)
    assert stack.sim.token not in str(refusal.value)


def test_it_runs_daily_and_may_touch_nothing_else():
    function, code = TEMPLATE.properties(FUNCTION), {}
    exec(function["InlineCode"], code)
    assert (code["handler"], function["Handler"]) == (renewal.handler, "index.handler")
    assert function["Events"]["Daily"]["Properties"]["Schedule"] == "rate(1 day)"
    assert not allowed("GetParameters", f"{PATH}/INSTAGRAM_APP_SECRET")
    assert not allowed("PutParameter", f"{PATH}/INSTAGRAM_API_URL")
    beyond_logs = {name for name in TEMPLATE.actions(FUNCTION) if not name.startswith("logs:")}
    assert beyond_logs == {"ssm:GetParameters", "ssm:PutParameter"}
