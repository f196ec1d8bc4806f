import importlib.util
import os

import pytest


@pytest.fixture
def frameworks(monkeypatch):
    """The real packages, with no account, proxy or tracing service of the developer's."""
    if not importlib.util.find_spec("langgraph"):
        pytest.skip("`make test-slow` runs this in .venv-frameworks")
    providers = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "LANGSMITH_", "LANGCHAIN_", "OTEL_")
    for name in list(os.environ):
        if name.startswith(providers) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
