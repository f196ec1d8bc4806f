"""In the project's folder: python -m driplet.local.bundle RESOURCE FOLDER."""

import fcntl
import os
import shutil
import sys
from pathlib import Path

from driplet.local.bundle.files import (
    BuildFailed,
    compile_all,
    fit,
    imported_by,
    open_to_lambda,
    require_no_shadows,
)
from driplet.local.bundle.packages import Packages, Target


def build(root: Path, resource: str, out: Path) -> None:
    target = Target() if os.environ.get("BUILD_NATIVE") else Target.of_template(root)
    code, packages = root / "functions", Packages(root, target)
    if resource == "WebhookFunction":  # It never loads the bot or its packages.
        shutil.copyfile(code / "webhook.py", out / "webhook.py")
        _compile_own(out, target)
    elif resource == "Layer":
        packages.install()
        shutil.copytree(packages.layer, out / "python")
        if not target.can_compile:
            print(f"WARNING: no bytecode, so cold starts are slow. Install Python {target.python}.")
    else:
        packages.install()
        require_no_shadows(code, packages.layer, packages.bot)
        private = shutil.ignore_patterns("__pycache__", ".env*")
        shutil.copytree(code, out, ignore=private, dirs_exist_ok=True)
        _compile_own(out, target)
        shutil.copytree(packages.bot, out, dirs_exist_ok=True)
        if dropped := fit(out, packages.layer, imported_by(code)):
            print(f"WARNING: to fit Lambda, these have no bytecode: {', '.join(dropped)}.")
    open_to_lambda(out)


def _compile_own(out: Path, target: Target) -> None:
    if target.can_compile and not compile_all(out, "/var/task", checked=True):
        raise BuildFailed("a file in functions/ is not valid Python; its error is above")


if __name__ == "__main__":
    Path(".aws-sam").mkdir(exist_ok=True)
    # SAM builds the resources at once, and they share the packages.
    with Path(".aws-sam/packages.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            build(Path.cwd(), sys.argv[1], Path(sys.argv[2]))
        except BuildFailed as error:
            sys.exit(f"Error: {error}")
