"""DynamoDB, S3 and Step Functions on loopback, from the project's own template.

Only this file and aws_insides.py touch moto's private interfaces, which is why moto is pinned.
"""

import io
import json
import logging
import os
import re
import secrets
import threading
from collections.abc import Callable, Mapping
from functools import cache, wraps
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from moto.core.config import default_user_config
from moto.dynamodb.responses import DynamoHandler
from moto.moto_server import werkzeug_app
from moto.server import ThreadedMotoServer

from driplet.local.guard import LOOPBACK, SAM_HOST, without_port
from driplet.local.project import read_template
from driplet.local.table_rules import objections

REGION = "us-east-1"
LOCAL_NAME = "driplet"
_ACCOUNT = "123456789012"
_ITEM_BYTES = 400 * 1024

Function = Callable[[Any], Any]
_functions: dict[str, Function] = {}


class LocalAws:
    """A moto server with the stack's table and state machine. Tasks call `worker(event)`."""

    def __init__(self, project: Path, worker: Function, port: int = 0) -> None:
        _mend_moto()
        self._server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
        self._server.start()
        self.url = f"http://127.0.0.1:{self._server.get_host_and_port()[1]}"
        # moto's data is global to the process, so each stack in it needs names of its own.
        self.name = LOCAL_NAME if not _functions else f"{LOCAL_NAME}-{secrets.token_hex(4)}"
        self._worker_arn = _function_arn(self.name)
        _functions[self._worker_arn] = worker
        resources = read_template(project)["Resources"]
        create_table(self.client("dynamodb"), resources, self.name)
        self.client("s3").create_bucket(Bucket=self.name)
        definition = project / resources["StateMachine"]["Properties"]["DefinitionUri"]
        self.state_machine = self.client("stepfunctions").create_state_machine(
            name=self.name,
            definition=definition.read_text().replace("${WorkerArn}", self._worker_arn),
            roleArn=f"arn:aws:iam::{_ACCOUNT}:role/{self.name}",
        )["stateMachineArn"]

    @property
    def environ(self) -> dict[str, str]:
        """Points a function at this server, and away from any real account."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "local",
            "AWS_SECRET_ACCESS_KEY": "local",
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "DRIPLET_TABLE": self.name,
            "DRIPLET_BUCKET": self.name,
            "DRIPLET_STATE_MACHINE": self.state_machine,
            "DRIPLET_WORKER": self.name,
            # There is no Lambda to ask for its limit.
            "MAX_REPLIES_AT_ONCE": "800",
        }

    def client(self, service: str) -> Any:
        return aws_client(service, self.url)

    def detach_worker(self) -> None:
        """Executions that are waiting or retrying end without calling it again."""
        _functions[self._worker_arn] = lambda event: {"wait": 0}

    def stop(self) -> None:
        self.detach_worker()
        self._server.stop()


def aws_client(service: str, url: str) -> Any:
    return boto3.Session("local", "local", region_name=REGION).client(service, endpoint_url=url)


def state_machine_arn(name: str) -> str:
    return f"arn:aws:states:{REGION}:{_ACCOUNT}:stateMachine:{name}"


def _function_arn(name: str) -> str:
    return f"arn:aws:lambda:{REGION}:{_ACCOUNT}:function:{name}"


def create_table(dynamodb: Any, resources: Mapping[str, Any], name: str) -> None:
    properties = resources["Table"]["Properties"]
    schema = {key: properties[key] for key in ("AttributeDefinitions", "KeySchema", "BillingMode")}
    dynamodb.create_table(TableName=name, **schema)


class _LambdaClient:
    def invoke(self, FunctionName: str, Payload: bytes) -> dict[str, Any]:
        try:
            result, failure = _functions[FunctionName](json.loads(Payload)), {}
        except BaseException as error:
            result = {"errorType": type(error).__name__, "errorMessage": str(error)}
            failure = {"FunctionError": "Unhandled"}
        return {"StatusCode": 200, "Payload": io.BytesIO(json.dumps(result).encode()), **failure}


def _one_at_a_time(owner: type, name: str) -> None:
    method, lock = getattr(owner, name), threading.Lock()

    @wraps(method)
    def locked(*args: Any, **kwargs: Any) -> Any:
        with lock:
            return method(*args, **kwargs)

    setattr(owner, name, locked)


def _serve_invocations(application: type) -> None:
    """moto would need Docker to run a function."""
    serve = vars(application)["__call__"]

    def routed(self: Any, environ: dict[str, Any], start_response: Any) -> Any:
        if not (
            called := re.fullmatch(r"/[\d-]+/functions/(.+)/invocations", environ["PATH_INFO"])
        ):
            return serve(self, environ, start_response)
        payload = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        start_response("200 OK", [])
        return _LambdaClient().invoke(_function_arn(called[1]), payload)["Payload"]

    application.__call__ = routed  # type: ignore[method-assign]


def _refuse_browsers(application: type) -> None:
    serve = vars(application)["__call__"]

    def guarded(self: Any, environ: dict[str, Any], start_response: Any) -> Any:
        is_local = without_port(environ.get("HTTP_HOST", "")) in (*LOOPBACK, SAM_HOST)
        if is_local and not environ.keys() & {"HTTP_ORIGIN", "HTTP_SEC_FETCH_SITE"}:
            return serve(self, environ, start_response)
        start_response("403 Forbidden", [])
        return []

    application.__call__ = guarded  # type: ignore[method-assign]


@cache
def make_table_strict() -> None:
    """From now on, moto refuses what DynamoDB refuses."""
    call_action = vars(DynamoHandler)["call_action"]

    def strict(self: Any) -> Any:
        request = getattr(self, "params", {})
        if cause := objection(self, request):
            error = {"__type": "com.amazon.coral.validate#ValidationException", "message": cause}
            return 400, {"content-type": "application/x-amz-json-1.0"}, json.dumps(error)
        return call_action(self)

    DynamoHandler.call_action = strict  # type: ignore[method-assign]


def objection(handler: Any, request: Mapping[str, Any]) -> str | None:
    return next(objections(request), None) or _outgrown(handler, request)


def _outgrown(handler: Any, request: Mapping[str, Any]) -> str | None:
    """moto weighs an item when an attribute is assigned, but not when a set grows."""
    if "ADD" not in request.get("UpdateExpression", ""):
        return None
    table = handler.dynamodb_backend.tables.get(request["TableName"])
    values = request.get("ExpressionAttributeValues", {}).values()
    added = [m for value in values for kind in ("SS", "BS") for m in value.get(kind, ())]
    if not (table and added):
        return None
    item = handler.dynamodb_backend.get_item(table.name, request["Key"])
    size = sum(map(len, added)) + (item.size() if item else 0)
    return "Item size to update has exceeded the maximum" if size > _ITEM_BYTES else None


@cache
def _mend_moto() -> None:
    # These take over a second to load, and a table alone does not need them.
    from moto.stepfunctions.parser.asl.component.state.exec.state_task import lambda_eval_utils
    from moto.stepfunctions.parser.asl.utils import json_path
    from moto.stepfunctions.parser.models import StepFunctionsParserBackend

    make_table_strict()
    # moto checks a condition and then writes, with no lock, so two racers can both win.
    _one_at_a_time(DynamoHandler, "call_action")
    _one_at_a_time(StepFunctionsParserBackend, "start_execution")
    # Each function instance has a session, which would otherwise parse AWS's API models again.
    botocore.session.create_loader = cache(botocore.session.create_loader)
    # moto builds a new parser for each path in each state of each execution.
    vars(json_path)["parse"] = cache(vars(json_path)["parse"])
    default_user_config["stepfunctions"]["execute_state_machine"] = True
    vars(lambda_eval_utils)["boto_client_for"] = lambda **_: _LambdaClient()
    _serve_invocations(werkzeug_app.DomainDispatcherApplication)
    # The table holds conversations, which no web page may read.
    _refuse_browsers(werkzeug_app.DomainDispatcherApplication)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    logging.getLogger("moto").setLevel(logging.CRITICAL)
