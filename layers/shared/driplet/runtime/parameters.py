"""Reads a stack's settings from SSM."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from botocore.exceptions import ClientError, ConnectionError, HTTPClientError

_NAMES_PER_CALL = 10


def read_parameters(ssm: Any, path: str, names: Sequence[str] = ()) -> dict[str, str]:
    """All of them, or only `names`: a role can be held to names, but not to part of a path."""

    def read_from(start: int) -> Any:
        paths = [f"{path}/{name}" for name in names[start : start + _NAMES_PER_CALL]]
        return ssm.get_parameters(Names=paths, WithDecryption=True)

    if names:
        with ThreadPoolExecutor() as threads:
            pages = list(threads.map(read_from, range(0, len(names), _NAMES_PER_CALL)))
    else:
        pages = ssm.get_paginator("get_parameters_by_path").paginate(Path=path, WithDecryption=True)
    found = (item for page in pages for item in page["Parameters"])
    return {item["Name"].rpartition("/")[2]: item["Value"] for item in found}


def will_pass(error: Exception) -> bool:
    """Whether SSM is busy or out of reach, and not refusing."""
    if isinstance(error, ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
        return bool(status >= 500 or error.response["Error"]["Code"] == "ThrottlingException")
    return isinstance(error, ConnectionError | HTTPClientError)
