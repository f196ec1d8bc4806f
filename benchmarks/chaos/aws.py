"""DynamoDB, S3 and Step Functions as the functions meet them: moto, behind faults."""

import asyncio
import json
from copy import copy
from functools import cache
from typing import Any

from botocore import xform_name
from botocore.awsrequest import AWSRequest
from botocore.exceptions import ClientError
from moto.core.botocore_stubber import BotocoreStubber
from moto.dynamodb.models import Table
from moto.dynamodb.models.utilities import dynamo_json_dump
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from benchmarks.chaos.faults import AwsFaults
from driplet.local.aws import REGION
from tests.quick_moto import call_directly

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
            if service == "dynamodb":
                status, answer = _call_table(request.headers["x-amz-target"], body)
            else:
                status, answer = self._call(service, request, body)
        if fault in _ERRORS:
            status, error = _ERRORS[fault]
            return JSONResponse({"__type": error}, status) if target else Response(b"", status)
        return Response(answer, status, media_type="application/x-amz-json-1.0")

    def _call(self, service: str, request: Request, body: bytes) -> tuple[int, Any]:
        url = f"https://{service}.{REGION}.amazonaws.com/{request.path_params['rest'].lstrip('/')}"
        headers = {name.title(): value for name, value in request.headers.items()}
        call = AWSRequest(request.method, url, headers, body).prepare()
        status, _, answer = self._moto.process_request(call)
        return status, answer


def _call_table(target: str, body: bytes) -> tuple[int, str]:
    operation = xform_name(target.rpartition(".")[2])
    try:
        return 200, dynamo_json_dump(call_directly(operation, json.loads(body)))
    except ClientError as refusal:
        details = dict(refusal.response)
        error = details.pop("Error")
        return 400, dynamo_json_dump(
            {"__type": error["Code"], "message": error["Message"], **details}
        )


@cache
def _query_one_partition() -> None:
    """moto goes through the whole table for a query, which takes 100 ms by a run's end."""
    query = Table.query

    def narrowed(table: Table, hash_key: Any, *arguments: Any, **keywords: Any) -> Any:
        view = copy(table)
        view.items = {hash_key: table.items.get(hash_key, {})}
        return query(view, hash_key, *arguments, **keywords)

    Table.query = narrowed
