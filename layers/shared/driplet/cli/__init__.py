"""The `driplet` command."""

import json
import shlex
import sys
from importlib import metadata
from importlib.util import find_spec

# One from each part of the `local` extra that may be installed without the others.
_LOCAL_MODULES = ("typer", "moto", "fastapi", "mangum", "dotenv", "aws_lambda_powertools")


def main() -> None:
    if all(map(find_spec, _LOCAL_MODULES)):
        from driplet.cli.app import app

        app()
    elif sys.argv[1:] == ["--version"]:
        print_version()
    else:
        sys.exit(f"Error: the driplet command needs the `local` extra. Run:\n  {_install_local()}")


def print_version() -> None:
    print(f"driplet {metadata.version('driplet')}")


def _install_local() -> str:
    """From where this copy came from: no package index has Driplet."""
    origin = json.loads(metadata.distribution("driplet").read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    pip = [sys.executable, "-m", "pip", "install"]
    if not find_spec("pip"):  # uv makes environments without it.
        pip = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*pip, f"driplet[local] @ {url}" if url else "driplet[local]"])
