"""Language models: four APIs that take the same request and give the same events."""

from driplet.llm.base import (
    DEFAULT_MAX_TOKENS,
    ChatMessage,
    End,
    EndReason,
    Event,
    Image,
    Model,
    Pdf,
    Request,
    Retract,
    Text,
    ToolCall,
    ToolSpec,
)
from driplet.llm.errors import (
    AICutOffError,
    AIError,
    AITimeoutError,
    ContextFullError,
    ImagesRefusedError,
)
from driplet.llm.providers import open_model
from driplet.llm.reasoning import DEFAULT_THINK_TAGS, hide_reasoning

__all__ = [
    "DEFAULT_MAX_TOKENS",
    "DEFAULT_THINK_TAGS",
    "AICutOffError",
    "AIError",
    "AITimeoutError",
    "ChatMessage",
    "ContextFullError",
    "End",
    "EndReason",
    "Event",
    "Image",
    "ImagesRefusedError",
    "Model",
    "Pdf",
    "Request",
    "Retract",
    "Text",
    "ToolCall",
    "ToolSpec",
    "hide_reasoning",
    "open_model",
]
