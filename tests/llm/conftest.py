import asyncio
from functools import cache

import boto3
import pytest

from tests.llm.streams import Anthropic, Bedrock, OpenAI, Responses

one_session = cache(boto3.Session)


@pytest.fixture(autouse=True)
def load_botocore_models_once(monkeypatch):
    monkeypatch.setattr(boto3, "Session", one_session)


@pytest.fixture
def no_threads(monkeypatch):
    """The virtual clock would run on while a thread signs Bedrock's request."""

    async def inline(function, *arguments):
        return function(*arguments)

    monkeypatch.setattr(asyncio, "to_thread", inline)


@pytest.fixture(
    params=[OpenAI(), Responses(), Anthropic(), Bedrock()], ids=lambda api: type(api).__name__
)
def api(request):
    return request.param
