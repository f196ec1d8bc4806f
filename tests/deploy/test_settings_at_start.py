"""A burst of new instances can pass SSM's rate, which is shared by the whole account."""

import asyncio

import pytest
from botocore.exceptions import ClientError, ConnectTimeoutError

from driplet.runtime.services import Services, start_services

pytestmark = pytest.mark.looptime


def refusal(code, status=400):
    answer = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(answer, "GetParameters")


@pytest.fixture
def start(monkeypatch):
    """Starts an instance whose reads fail with each of `errors` in turn."""

    async def in_this_thread(function):
        return function()

    def start(errors):
        rest = iter(errors)

        def read_parameters(*arguments):
            if error := next(rest, None):
                raise error
            return {"LLM_MODEL": "stored"}

        monkeypatch.setattr("driplet.runtime.services.read_parameters", read_parameters)
        services = start_services()
        services.clock = asyncio.get_running_loop().time
        return services

    monkeypatch.setattr(asyncio, "to_thread", in_this_thread)
    monkeypatch.setattr(Services, "aws_client", lambda self, service: None)
    monkeypatch.setattr(Services, "table", None)
    monkeypatch.setenv("DRIPLET_SECRETS_PATH", "/driplet/shop")
    return start


@pytest.mark.parametrize(
    "error",
    [
        refusal("ThrottlingException"),
        refusal("InternalServerError", 500),
        ConnectTimeoutError(endpoint_url=""),
    ],
)
async def test_the_instance_lives_and_its_first_request_waits(start, error):
    services = start([error] * 5)
    await services.refresh_settings()
    assert services.settings["LLM_MODEL"] == "stored"


async def test_a_long_outage_fails_the_request_in_time_and_the_next_one_tries_again(start):
    errors = [refusal("ThrottlingException")] * 100
    services = start(errors)
    began = services.clock()
    with pytest.raises(ClientError):
        await services.refresh_settings()
    assert 5 < services.clock() - began < 8
    errors.clear()
    await services.refresh_settings()
    assert services.settings["LLM_MODEL"] == "stored"


async def test_a_missing_permission_stops_the_start(start):
    with pytest.raises(ClientError, match="AccessDenied"):
        start([refusal("AccessDeniedException")])
