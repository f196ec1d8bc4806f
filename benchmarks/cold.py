"""Cold starts from `sam build` output, beside the usual one-function bot."""

import shutil
import time
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.children import HERE, CannotRun, program, run
from benchmarks.peers import installed, pip_install
from benchmarks.replies import Reply, steady_reply
from benchmarks.report import Report, table
from benchmarks.rig import Function, Rig, open_rig
from driplet.local.aws import aws_client
from driplet.local.simulators import Chat
from tests.world import RESOURCES

_BASELINE = [
    *("fastapi", "mangum", "boto3", "aws-lambda-powertools"),
    *("python-telegram-bot", "telegramify-markdown", "openai"),
]
_ROUNDS = 7
_SECRETS_PATH = "/driplet/cold"
_PLAIN, _COMPILED = "Baseline, as `sam build` ships it", "Baseline, with bytecode"
_WEBHOOK, _OURS = "Driplet, to the webhook's answer", "Driplet, webhook and worker"
# The most that Driplet may take, as a share of each.
_SHARES = {_PLAIN: 0.4, _COMPILED: 0.9}
# Lambda's disk is read-only. Without `site`, nothing else that is installed is found.
_AS_ON_LAMBDA = ("-B", "-S")


async def cold(options: Namespace, report: Report) -> None:
    """fresh processes, from `sam build` output, beside a usual one-function bot"""
    python = program("python3.14", "The cold start")
    baselines = _install_baselines(python)
    build = (options.build or _build()).resolve()
    if not (build / "Layer/python").is_dir():
        raise CannotRun(f"{build} is not the output of `make build-native`.")
    runs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    async with open_rig() as rig:
        interpreter, environ = (python, *_AS_ON_LAMBDA), _as_deployed(rig)
        layer = environ | {"PYTHONPATH": str(build / "Layer/python")}
        reads = RESOURCES["WebhookFunction"]["Properties"]["Environment"]["Variables"]
        own = layer | {"DRIPLET_READS": reads["DRIPLET_READS"]}
        webhook = Function(rig, "webhook", own, build / "WebhookFunction", interpreter)
        worker = Function(rig, "worker", layer, build / "WorkerFunction", interpreter)
        for _ in range(1 + _ROUNDS):
            for name, folder in baselines.items():
                baseline = Function(rig, "baseline", environ, folder, interpreter)
                runs[name].append(await _baselines_reply(rig, baseline))
            for name, taken in (await _our_reply(rig, webhook, worker)).items():
                runs[name].append(taken)
    # The first round only fills the disk cache.
    medians = {name: [*map(median, zip(*taken[1:], strict=True))] for name, taken in runs.items()}
    rows = [
        (name, seconds, *(f"{seconds / medians[other][0]:.2f}x" for other in _SHARES), cpu)
        for name, (seconds, cpu) in medians.items()
    ]
    columns = ("", "Seconds", "Against the baseline", "With bytecode", "CPU seconds in all")
    table(f"Cold start to first text: median of {_ROUNDS}", columns, rows)
    for name, most in _SHARES.items():
        report.at_most(f"Cold start, against: {name}", medians[_OURS][0] / medians[name][0], most)


def _as_deployed(rig: Rig) -> dict[str, str]:
    """The project's own bot, on Telegram alone, with the account's limit in the table."""
    url = rig.environ["AWS_ENDPOINT_URL"]
    ssm = aws_client("ssm", url)
    for name, value in rig.settings.items():
        if name.startswith(("TELEGRAM_", "LLM_")):
            ssm.put_parameter(Name=f"{_SECRETS_PATH}/{name}", Value=value, Type="SecureString")
    item = {"pk": {"S": "account"}, "sk": {"S": "concurrency"}, "unreserved": {"N": "1000"}}
    aws_client("dynamodb", url).put_item(
        TableName=rig.environ["DRIPLET_TABLE"],
        Item=item | {"expires": {"N": str(int(time.time()) + 86_400)}},
    )
    unset = {"DRIPLET_APP": "", "MAX_REPLIES_AT_ONCE": "", "PYTHONPATH": ""}
    return rig.environ | unset | {"DRIPLET_SECRETS_PATH": _SECRETS_PATH}


async def _baselines_reply(rig: Rig, baseline: Function) -> tuple[float, float]:
    """The seconds to first text, and the CPU seconds to the reply's end."""
    chat, started = rig.sims["telegram"].open_chat(), time.time()
    invocation = await rig.deliver(chat, chat.say(rig.script.question_for(_reply())), baseline)
    baseline.close()
    return _first_text(chat) - started, invocation.lifetime_cpu


async def _our_reply(
    rig: Rig, webhook: Function, worker: Function
) -> dict[str, tuple[float, float]]:
    chat, started = rig.sims["telegram"].open_chat(), time.time()
    answer = await rig.ask(chat, _reply(), worker, webhook)
    webhook.close()
    worker.close()
    cpu = answer.webhook.lifetime_cpu
    return {
        _OURS: (_first_text(chat) - started, cpu + answer.worker.lifetime_cpu),
        _WEBHOOK: (answer.webhook.ended - started, cpu),
    }


def _reply() -> Reply:
    return steady_reply("cold", 40, thinking=0)


def _first_text(chat: Chat) -> float:
    return next(call.time for call in chat.calls if call.text and call.took_effect)


def _build() -> Path:
    run(program("make", "The cold start"), "build-native")
    return HERE.parent / ".aws-sam/native"


def _install_baselines(python: str) -> dict[str, Path]:
    def compiled(folder: Path) -> None:
        shutil.copytree(plain, folder, dirs_exist_ok=True)
        run(python, "-m", "compileall", "-q", "-j0", "--invalidation-mode=unchecked-hash", folder)

    plain = installed(
        "baseline", _BASELINE, lambda to: pip_install(python, _BASELINE, to, "--no-compile")
    )
    folders = {_PLAIN: plain, _COMPILED: installed("baseline-compiled", _BASELINE, compiled)}
    for folder in folders.values():
        shutil.copy(HERE / "baseline.py", folder)
    return folders
