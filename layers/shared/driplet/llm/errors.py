"""How a model call fails.

AIError
├── AITimeoutError      the model made no progress for `timeout` seconds
├── AICutOffError       the answer ended with no end reason, or broke after output
├── ContextFullError    the request is too long for the model
└── ImagesRefusedError  the model takes no images or PDFs, or not these

These errors are logged, so their text never holds a key, a URL, a prompt or a provider's message,
which may quote any of those.
"""


class AIError(Exception):
    """The model gave no complete answer."""


class AITimeoutError(AIError):
    """The model went silent."""


class AICutOffError(AIError):
    """What has arrived is only a fragment of the answer."""


class ContextFullError(AIError):
    """Raised before any output. A request with less history may succeed."""


class ImagesRefusedError(AIError):
    """Raised before any output. The same request without its images or PDFs may succeed."""
