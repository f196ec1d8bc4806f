"""A deployed stack, as its owner's AWS credentials see it."""

import re
import tomllib
from functools import cached_property
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

from driplet.cli.environments import DEFAULT_ENV
from driplet.cli.problem import Problem
from driplet.runtime.parameters import read_parameters
from driplet.runtime.services import Services
from driplet.runtime.settings import Settings

# SSM takes only a few writes a second.
_PATIENT = Config(connect_timeout=5, retries={"mode": "standard", "total_max_attempts": 8})


class Deployment:
    def __init__(
        self,
        name: str | None,
        region: str | None,
        profile: str | None,
        config_env: str = DEFAULT_ENV,
    ) -> None:
        saved = _sam_config(Path("samconfig.toml"), config_env)
        self.name = name or saved.get("stack_name", "")
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", self.name):
            raise Problem("run this in the project's folder, or pass the stack's name as --stack")
        self.secrets_path = f"/driplet/{self.name}"
        self.session = boto3.Session(
            region_name=region or saved.get("region"), profile_name=profile or saved.get("profile")
        )

    def __str__(self) -> str:
        return f"{self.name} in {self.session.region_name}"

    def output(self, key: str) -> str:
        outputs = {
            item["OutputKey"]: item["OutputValue"] for item in self._stack.get("Outputs", ())
        }
        if key not in outputs:
            status = self._stack["StackStatus"]
            raise Problem(f"the stack {self} is {status} and has no {key}; run `make deploy`")
        return str(outputs[key])

    def parameter(self, key: str) -> str:
        given = self._stack.get("Parameters", ())
        return next((item["ParameterValue"] for item in given if item["ParameterKey"] == key), "")

    def webhook(self, channel: str) -> str:
        return f"{self.output('ApiUrl')}/webhooks/{channel}"

    def stored(self) -> dict[str, str]:
        """The settings in SSM. They can be there before the stack is."""
        return read_parameters(self._ssm, self.secrets_path)

    def store(self, name: str, value: str) -> None:
        path = f"{self.secrets_path}/{name}"
        self._ssm.put_parameter(Name=path, Value=value, Type="SecureString", Overwrite=True)

    def remove(self, name: str) -> None:
        self._ssm.delete_parameter(Name=f"{self.secrets_path}/{name}")

    @cached_property
    def services(self) -> Services:
        """With the settings that the functions have."""
        bedrock = self.parameter("BedrockModel")
        environ = {
            "DRIPLET_TABLE": self.output("TableName"),
            "DRIPLET_BUCKET": self.output("BucketName"),
            "DRIPLET_STATE_MACHINE": self.output("StateMachineArn"),
            "DRIPLET_WORKER": self.output("WorkerName"),
            "LLM_PROVIDER": "bedrock" if bedrock else "",
            "LLM_MODEL": bedrock,
        }
        return _OwnersServices(Settings(environ, self.stored()), self.session)

    def client(self, service: str) -> Any:
        return self.session.client(service, config=_PATIENT)

    @cached_property
    def _ssm(self) -> Any:
        return self.client("ssm")

    @cached_property
    def _stack(self) -> Any:
        try:
            return self.client("cloudformation").describe_stacks(StackName=self.name)["Stacks"][0]
        except ClientError as error:
            if error.response["Error"]["Code"] != "ValidationError":
                raise
        raise Problem(f"there is no stack {self}; run `make deploy`, or pass --stack and --region")


class _OwnersServices(Services):
    def __init__(self, settings: Settings, session: Any) -> None:
        super().__init__(settings)
        self._owner = session

    def aws_client(self, service: str) -> Any:
        return self._owner.client(service, config=_PATIENT)


def _sam_config(path: Path, config_env: str) -> dict[str, str]:
    """What `sam deploy` would use. An environment inherits nothing from the default one."""
    try:
        saved = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        saved = {}
    except ValueError as error:
        raise Problem(f"{path}: {error}") from None
    known = {name: value for name, value in saved.items() if isinstance(value, dict)}
    if config_env not in (*known, DEFAULT_ENV):
        raise Problem(
            f"{path} has no environment {config_env!r} (it has: {', '.join(known) or 'none'}); "
            "`make deploy ARGS=--guided` adds it"
        )
    commands = known.get(config_env, {})
    shared, own = (commands.get(name, {}).get("parameters", {}) for name in ("global", "deploy"))
    return {**shared, **own}
