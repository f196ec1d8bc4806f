"""MiniStack on loopback: CloudFormation, IAM, Lambda and the rest of AWS, with no Docker."""

import json
import os
from contextlib import contextmanager

import boto3
import httpx

from driplet.local import emulator
from driplet.local.project import read_template
from tests.deploy.projects import environ, run
from tests.deploy.template import ROOT

# Platforms take only https webhooks. Requests for this name go to MiniStack.
API = "https://api.invalid"


class MiniStack:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.environ = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "SAM_CLI_TELEMETRY": "0",
        }
        self.api_host = None

    def client(self, service, keys=("test", "test")):
        return boto3.Session(*keys, region_name="us-east-1").client(service, endpoint_url=self.url)

    def deploy(self, project, *options, config_env="default", fails=False):
        """`make deploy`, of the build for this machine. Returns what it printed."""
        built = project / emulator.BUILD
        (built / "ministack.json").write_text(json.dumps(self._adapted(read_template(built))))
        files = f"-t {emulator.BUILD}/ministack.json --config-file '{project}/samconfig.toml'"
        # The bucket that SAM would make refuses plain HTTP, which MiniStack speaks.
        self.client("s3").create_bucket(Bucket="builds")
        bucket = "--no-resolve-s3 --s3-bucket builds"
        arguments = f"ARGS={files} {bucket} --no-progressbar {' '.join(options)}"
        command = ("make", "deploy", f"CONFIG_ENV={config_env}", arguments)
        given = environ() | self.environ | {"SAM_CLI_POLL_DELAY": "0.5"}
        return run(*command, cwd=project, env=given, fails=fails)

    def resources(self, stack):
        found = self.client("cloudformation").describe_stack_resources(StackName=stack)
        return {r["LogicalResourceId"]: r["PhysicalResourceId"] for r in found["StackResources"]}

    def add_routes(self, stack, project):
        """MiniStack makes none from the OpenAPI body that SAM writes."""
        gateway, ids = self.client("apigatewayv2"), self.resources(stack)
        api = {"ApiId": ids["Api"]}
        self.api_host = f"{ids['Api']}.execute-api.localhost:{self.port}"
        if gateway.get_routes(**api)["Items"]:
            return
        function = self.client("lambda").get_function(FunctionName=ids["WebhookFunction"])
        integration = gateway.create_integration(
            **api,
            IntegrationType="AWS_PROXY",
            IntegrationUri=function["Configuration"]["FunctionArn"],
            PayloadFormatVersion="2.0",
        )
        events = read_template(project)["Resources"]["WebhookFunction"]["Properties"]["Events"]
        for event in (event for event in events.values() if event["Type"] == "HttpApi"):
            gateway.create_route(
                **api,
                RouteKey="{Method} {Path}".format(**event["Properties"]),
                Target=f"integrations/{integration['IntegrationId']}",
            )

    def to_api(self, request):
        """A request hook for httpx."""
        assert request.url.host in ("api.invalid", "127.0.0.1")
        if request.url.host == "api.invalid":
            request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self.port)
            request.headers["host"] = self.api_host

    def api(self):
        hooks = {"request": [self.to_api]}
        return httpx.Client(base_url=API, event_hooks=hooks, trust_env=False, timeout=120)

    def _adapted(self, template):
        # Left blank, as the template has it, this would send the functions to real AWS.
        variables = template["Globals"]["Function"]["Environment"]["Variables"]
        variables["AWS_ENDPOINT_URL"] = self.url
        template["Outputs"]["ApiUrl"]["Value"] = API
        for name, resource in list(template["Resources"].items()):
            if resource["Type"] == "AWS::Logs::QueryDefinition":  # It does not know the type.
                del template["Resources"][name]
        _widen_ssm(template)
        return template


def _widen_ssm(node):
    """MiniStack checks a read of several parameters against the resource `*` alone."""
    if isinstance(node, dict):
        if "Effect" in node and "ssm:GetParameters" in str(node["Action"]):
            node["Resource"] = "*"
        node = list(node.values())
    for inner in node if isinstance(node, list) else ():
        _widen_ssm(inner)


@contextmanager
def running_ministack(folder):
    aws = MiniStack(*emulator.free_ports(1))
    settings = {
        # By default it listens on every address, and on two more ports.
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(aws.port),
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        "AUTH": "true",
        "LAMBDA_ACCOUNT_CONCURRENCY": "1000",
        # At start it removes containers that look like its own, so it must find no Docker.
        "DOCKER_HOST": f"unix://{folder}/no-docker",
        "TMPDIR": str(folder),
        "PATH": os.defpath,
    }
    command = [str(ROOT / ".venv-ministack/bin/python"), "-m", "ministack"]
    with emulator.serving(command, folder, aws.environ | settings, aws.port, folder / "aws.log"):
        yield aws
