"""DynamoDB, S3 and Step Functions as the functions meet them: moto, behind faults."""

import asyncio
from copy import copy
from functools import cache
from typing import Any

from botocore.awsrequest import AWSRequest
from moto.core.botocore_stubber import BotocoreStubber
from moto.dynamodb.models import Table
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from benchmarks.chaos.faults import AwsFaults
from driplet.local.aws import REGION

_LATE_WRITE_SECONDS = 6.0
_ERRORS = {
    "throttled": (400, "ThrottlingException"),
    "down": (503, "ServiceUnavailable"),
    "lost": (500, "InternalServerError"),
}


class FaultyAws:
    """Calls moto without its server, which would cost more than the call does."""

    def __init__(self, faults: AwsFaults) -> None:
        _query_one_partition()
        self._faults, self._moto = faults, BotocoreStubber()

    async def answer(self, request: Request) -> Response:
        body = await request.body()
        target = request.headers.get("x-amz-target")
        service = "s3" if target is None else "dynamodb" if "DynamoDB" in target else "states"
        fault = self._faults.fault_for(service, body.decode() if target else "")
        if fault == "late":
            await asyncio.sleep(_LATE_WRITE_SECONDS)
        if fault in (None, "late", "lost"):
            url = f"https://{service}.{REGION}.amazonaws.com/{request.path_params['rest'].lstrip('/')}"
            headers = {name.title(): value for name, value in request.headers.items()}
            call = AWSRequest(request.method, url, headers, body).prepare()
            status, _, answer = self._moto.process_request(call)
        if fault in _ERRORS:
            status, error = _ERRORS[fault]
            return JSONResponse({"__type": error}, status) if target else Response(b"", status)
        return Response(answer, status, media_type="application/x-amz-json-1.0")


@cache
def _query_one_partition() -> None:
    """moto goes through the whole table for a query, which takes 100 ms by a run's end."""
    query = Table.query

    def narrowed(table: Table, hash_key: Any, *arguments: Any, **keywords: Any) -> Any:
        view = copy(table)
        view.items = {hash_key: table.items.get(hash_key, {})}
        return query(view, hash_key, *arguments, **keywords)

    Table.query = narrowed
