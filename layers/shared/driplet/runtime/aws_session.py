"""A boto3 session that makes its first clients in a third of the usual time."""

import gzip
import json
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from botocore.loaders import JSONFileLoader, Loader

_SERVICES = ["dynamodb", "lambda", "s3", "ssm", "stepfunctions"]


class _PlainJson(JSONFileLoader):  # type: ignore[misc]
    def load_file(self, file_path: str) -> Any:
        """botocore's own builds an OrderedDict of each object, in megabytes of API models."""
        if (plain := Path(f"{file_path}.json")).is_file():
            return json.loads(plain.read_bytes())
        if (packed := Path(f"{file_path}.json.gz")).is_file():
            return json.loads(gzip.decompress(packed.read_bytes()))
        return None


class _OwnServices(Loader):  # type: ignore[misc]
    def list_available_services(self, type_name: str) -> list[str]:
        """botocore's own looks into the folder of each of AWS's 400 services."""
        return _SERVICES


# Under `driplet dev`, all function instances share it.
_LOADER = _OwnServices(file_loader=_PlainJson())


def new_session() -> Any:
    session = botocore.session.get_session()
    session.register_component("data_loader", _LOADER)
    return boto3.Session(botocore_session=session)
