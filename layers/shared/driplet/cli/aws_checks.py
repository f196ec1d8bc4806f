"""The doctor's checks of the deployed functions, and of the account around them."""

import json
import time
from itertools import islice

from botocore.exceptions import ClientError

from driplet.channels.calls import read_json
from driplet.cli.deployment import Deployment
from driplet.cli.findings import Caution
from driplet.cli.problem import Problem
from driplet.runtime.concurrency import replies_at_once
from driplet.runtime.webhook import ACCEPTED

# A new account may have 10. AWS's usual limit is 1,000.
_ROOMY_CONCURRENCY = 100
_LOG_DAYS = 7
_LOG_PAGES = 10
_BEDROCK_STEPS = (
    ". Before a third-party model's first use, someone with the permission "
    "aws-marketplace:Subscribe must call it once in the Bedrock console, in an account with a "
    "payment method. For Anthropic's, fill in the use case form there too. It can take 15 minutes"
)


def function_name(deployment: Deployment, resource: str) -> str:
    describe = deployment.client("cloudformation").describe_stack_resource
    try:
        found = describe(StackName=deployment.name, LogicalResourceId=resource)
    except ClientError as error:
        if error.response["Error"]["Code"] != "ValidationError":
            raise
        mend = "run `driplet upgrade`, then `make deploy`"
        raise Problem(f"the stack has no {resource}; {mend}") from None
    return str(found["StackResourceDetail"]["PhysicalResourceId"])


async def worker(deployment: Deployment) -> str:
    """The owner's machine may reach a model, or have a package, that the function does not."""
    answer = deployment.client("lambda").invoke(
        FunctionName=function_name(deployment, "WorkerFunction"), Payload=b'{"self_check": true}'
    )
    result = json.load(answer["Payload"])
    if "FunctionError" in answer:
        mend = "run `make deploy`, and if that does not help, the Errors query"
        raise Problem(f"it failed with {result.get('errorType', 'an error')}; {mend}")
    if problem := result.get("problem"):
        refused = deployment.parameter("BedrockModel") and "HTTP 40" in problem
        raise Problem(problem + (_BEDROCK_STEPS if refused else ""))
    return str(result["done"])


async def concurrency(deployment: Deployment) -> str:
    functions = deployment.client("lambda")
    shared = functions.get_account_settings()["AccountLimit"]["UnreservedConcurrentExecutions"]
    limits = {}
    for resource in ("WebhookFunction", "WorkerFunction"):
        own = functions.get_function_concurrency(FunctionName=function_name(deployment, resource))
        limits[resource] = own.get("ReservedConcurrentExecutions")
        if limits[resource] == 0:
            raise Problem(f"{resource} is switched off by a reserved concurrency of 0; remove it")
    if reserved := limits["WorkerFunction"]:
        return f"the worker has {reserved} reserved; MAX_REPLIES_AT_ONCE lets it use them all"
    state = f"the account runs {shared} functions at once"
    mend = "ask for more 'Concurrent executions' of Lambda in Service Quotas"
    if shared < sum(limit is None for limit in limits.values()):
        raise Problem(f"{state}, too few for a webhook and a reply; {mend}")
    if shared < _ROOMY_CONCURRENCY:
        raise Caution(f"{state}, so replies past {replies_at_once(shared)} wait; {mend}")
    return state


async def arrivals(deployment: Deployment, channel: str) -> str:
    """For a platform that does not tell where it delivers."""
    pages = deployment.client("logs").get_paginator("filter_log_events")
    found = pages.paginate(
        logGroupName=f"/driplet/{deployment.name}",
        filterPattern=f"{ACCEPTED} {channel}",
        startTime=int(time.time() - _LOG_DAYS * 24 * 3600) * 1000,
    )
    events = (event for page in islice(found, _LOG_PAGES) for event in page["events"])
    records = (read_json(event["message"]) for event in events)
    if any((r["message"].text, r["channel"].text) == (ACCEPTED, channel) for r in records):
        return f"a message arrived in the last {_LOG_DAYS} days"
    raise Caution(
        "not proven: the platform does not tell where it delivers, and the log shows no recent "
        f"message. Finish the steps of `driplet connect {channel}`, write to the bot, and try again"
    )
