"""The Lambda functions: webhook, worker and web chat, with their settings and telemetry."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cold_start() -> Iterator[None]:
    """What a function loads lives as long as it does, so searching it for garbage is waste."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def load_fastapi() -> None:
    """Its OpenAPI models, which no function uses, are then built only if something asks."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    try:
        import fastapi  # noqa: F401
    finally:
        del BaseModel.model_config["defer_build"]
