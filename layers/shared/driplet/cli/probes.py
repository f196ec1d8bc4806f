"""Requests to the deployed functions, which hold no message."""

import asyncio
from typing import Any

import httpx

from driplet.cli.deployment import Deployment
from driplet.cli.problem import Problem
from driplet.runtime.services import RECHECK_SECONDS

_REFUSED = (401, 403)
# By then, a function that refused a new secret reads its settings again.
_PAUSE = RECHECK_SECONDS + 1


async def expect(deployment: Deployment, status: int, method: str, url: str, **parts: Any) -> None:
    async def ask() -> int:
        try:
            answer = await deployment.services.http().request(method, url, timeout=15, **parts)
        except httpx.HTTPError as error:
            raise Problem(f"{url} did not answer ({type(error).__name__})") from None
        return answer.status_code

    if (got := await ask()) != status and got in _REFUSED:
        await asyncio.sleep(_PAUSE)
        got = await ask()
    if got != status and got in _REFUSED:
        raise Problem(
            "the function refuses the stored secret; check that template.yaml leaves the variable "
            "blank, and run the Errors query"
        )
    if got != status:
        raise Problem(f"{url} answered {got}; run the Errors query")
