"""Chooses the provider from the settings."""

from collections.abc import Callable, Mapping
from importlib import import_module

import httpx

from driplet.llm.base import Model
from driplet.llm.plan import EFFORTS

PROVIDERS = ("openai", "anthropic", "bedrock")
APIS = ("responses", "chat")


def open_model(settings: Mapping[str, str], http: Callable[[], httpx.AsyncClient]) -> Model:
    """The model that the LLM_* settings name. `http` gives the running loop's shared client.

    No message quotes a value: a key may have been pasted into the wrong setting.
    """
    provider, name, key, base_url = (
        settings.get(setting, "").strip()
        for setting in ("LLM_PROVIDER", "LLM_MODEL", "LLM_API_KEY", "LLM_BASE_URL")
    )
    provider = provider.lower()
    api, effort = (settings.get(name, "").strip().lower() for name in ("LLM_API", "LLM_EFFORT"))
    if provider not in PROVIDERS:
        raise ValueError(f"Set LLM_PROVIDER to one of: {', '.join(PROVIDERS)}")
    if not name:
        raise ValueError(f"Set LLM_MODEL to the id of a model at {provider}")
    if api and api not in APIS:
        raise ValueError(f"Set LLM_API to one of: {', '.join(APIS)}. A key goes in LLM_API_KEY")
    if effort and effort not in EFFORTS:
        raise ValueError(f"Set LLM_EFFORT to one of: {', '.join(EFFORTS)}")
    if base_url and not is_web_url(base_url):
        raise ValueError("LLM_BASE_URL must be a URL that starts with https:// or http://")
    if provider != "bedrock":
        if not key and not base_url:
            raise ValueError(f"Set LLM_API_KEY to your {provider} key")
        if not (key.isascii() and key.isprintable()):
            raise ValueError("LLM_API_KEY holds a line break or a character outside ASCII")

    # Imported late: Bedrock's module loads boto3, which is slow.
    from driplet.llm.client import Client

    modules = [provider]
    if provider == "openai" and api != "chat":
        # Left to us, a compatible server gets chat completions until it asks for the other API.
        modules = ["openai", "responses"] if base_url and not api else ["responses"]
    wires = [import_module(f"driplet.llm.{module}").Wire(key, base_url) for module in modules]
    return Client(wires, name, effort, http)


def is_web_url(text: str) -> bool:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return False
    return url.scheme in ("http", "https") and bool(url.host) and (url.port or 0) < 2**16
