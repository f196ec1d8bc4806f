"""The platforms' accounts and Lambda's own API, for the commands that set up and check them."""

import io
import json
import re

import httpx
from botocore.exceptions import ClientError

PAGE_TOKEN = "EAA-simulated-page-token"


class Lambda:
    """moto's needs Docker. This one runs the local stack's worker."""

    def __init__(self, stack):
        self.worker = stack.worker
        self.unreserved, self.reserved = 1000, {}

    def invoke(self, FunctionName, Payload):
        assert FunctionName == "WorkerFunction"
        return {"Payload": io.BytesIO(json.dumps(self.worker(json.loads(Payload))).encode())}

    def get_account_settings(self):
        return {"AccountLimit": {"UnreservedConcurrentExecutions": self.unreserved}}

    def get_function_concurrency(self, FunctionName):
        own = self.reserved.get(FunctionName)
        return {} if own is None else {"ReservedConcurrentExecutions": own}


def describe_resources(cloudformation, resources):
    """Gives each function its logical id as its name."""

    def describe(StackName, LogicalResourceId):
        if LogicalResourceId not in resources:
            raise ClientError({"Error": {"Code": "ValidationError"}}, "DescribeStackResource")
        return {"StackResourceDetail": {"PhysicalResourceId": LogicalResourceId}}

    cloudformation.describe_stack_resource = describe


def start_afresh(stack):
    """New accounts, whose handshakes reach the local stack."""

    async def fetch(url, query):
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as http:
            return (await http.get(stack.url + httpx.URL(url).path, params=query)).text

    for name in ("whatsapp", "messenger", "instagram"):
        stack.sims[name].account = stack.sims[name].new_account()
        stack.sims[name].account.fetch = fetch
    stack.sims["slack"].missing_scopes = ()
    stack.sims["discord"].endpoint_url, stack.sims["discord"].commands = None, []


def link_page(stack):
    """Turns Instagram's account into one that is reached through a Facebook Page."""
    account = stack.sims["instagram"].account
    account.token_type, account.tokens = "PAGE", {PAGE_TOKEN: 0}
    account.scopes = {"instagram_basic", "instagram_manage_messages", "pages_manage_metadata"}
    return account


def findings(owner, *options):
    """The doctor's warnings and failures, each by its subject."""
    code, output = owner.run("doctor", *options)
    warned, failed = (
        dict(re.findall(rf"{word}  (.*?): (.*)", output)) for word in ("warn", "FAIL")
    )
    assert code == bool(failed), output
    return warned, failed
