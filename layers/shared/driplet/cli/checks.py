"""The doctor's checks. Each returns what it saw, or raises an error that says what to do."""

from collections import Counter
from functools import partial
from pathlib import Path

from botocore.exceptions import ClientError

from driplet.channels.registry import missing_settings, switched_on
from driplet.chat.errors import SendError
from driplet.cli import aws_checks
from driplet.cli.console import say
from driplet.cli.deployment import Deployment
from driplet.cli.findings import Caution, Check
from driplet.cli.model_check import check_model
from driplet.cli.platforms import SETUPS
from driplet.cli.probes import expect
from driplet.cli.problem import Problem
from driplet.llm import AIError
from driplet.local.mistakes import silent_mistakes
from driplet.runtime.settings import SettingError


async def examine(deployment: Deployment, app: Path) -> bool:
    """Prints a line for each check. Returns whether none failed."""
    checks = _Checks(deployment).all(app)
    say(f"Checking {deployment}")
    counts = Counter[str]()
    for subject, check in checks.items():
        try:
            verdict, seen = "ok", await check()
        except Caution as caution:
            verdict, seen = "warn", str(caution)
        except (Problem, SettingError, SendError, AIError, ValueError, ClientError) as error:
            verdict, seen = "FAIL", str(error)
        counts[verdict] += 1
        say(f"  {verdict:<6}{subject}: {seen}")
    say(f"Passed: {counts['ok']}. Warnings: {counts['warn']}. Failed: {counts['FAIL']}.")
    return not counts["FAIL"]


class _Checks:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._services = deployment.services
        self._settings = self._services.settings
        self._has_web = deployment.parameter("WebChat") == "true"

    def all(self, app: Path) -> dict[str, Check]:
        checks: dict[str, Check] = {
            "settings": self.settings,
            "model": partial(check_model, self._deployment, app),
            "worker": partial(aws_checks.worker, self._deployment),
            "concurrency": partial(aws_checks.concurrency, self._deployment),
            "API": self.api,
        }
        for name in switched_on(self._settings):
            if not missing_settings(name, self._settings):
                own = SETUPS[name](self._deployment).checks()
                checks |= {f"{name} {subject}": check for subject, check in own.items()}
        if self._has_web:
            checks["web chat"] = self.web_chat
        return checks | {"failed turns": self.failures, "alarms": self.alarms}

    async def settings(self) -> str:
        problems = [*self._settings.problems(), *silent_mistakes(self._settings)]
        channels = switched_on(self._settings)
        if not channels and not self._has_web:
            problems.append("no channel has a token")
        if problems:
            raise Problem(f"{'; '.join(problems)}. Run `driplet secrets set`")
        deaf = channels and "STT_MODEL" not in self._settings
        hint = "; voice notes need STT_MODEL, which is not set" if deaf else ""
        return f"channels: {', '.join(channels) or 'web only'}{hint}"

    async def api(self) -> str:
        url = self._deployment.output("ApiUrl")
        await expect(self._deployment, 200, "GET", f"{url}/health")
        return url

    async def web_chat(self) -> str:
        if "WEB_TOKEN_SECRET" not in self._settings:
            mend = "run `driplet secrets set --generate WEB_TOKEN_SECRET`"
            raise Problem(f"WEB_TOKEN_SECRET is not set; {mend}")
        if "WEB_ALLOWED_ORIGINS" not in self._settings:
            raise Problem("no site may use it; run `driplet secrets set WEB_ALLOWED_ORIGINS`")
        url = self._deployment.output("ChatUrl").rstrip("/")
        await expect(self._deployment, 200, "GET", f"{url}/health")
        return url

    async def failures(self) -> str:
        count = len([failure async for failure in self._services.archive.failures()])
        return f"{count} on record{'; see `driplet failed`' if count else ''}"

    async def alarms(self) -> str:
        topic = self._deployment.output("AlarmTopic")
        describe = self._deployment.client("cloudwatch").describe_alarms
        alarms = describe(ActionPrefix=topic, StateValue="ALARM")
        if names := [alarm["AlarmName"] for alarm in alarms["MetricAlarms"]]:
            raise Problem(f"{', '.join(names)} raised; see the runbook in docs/operations.md")
        listed = self._deployment.client("sns").list_subscriptions_by_topic(TopicArn=topic)
        heard = any(item["SubscriptionArn"].startswith("arn:") for item in listed["Subscriptions"])
        hint = ", but nobody would hear one; deploy with AlarmEmail, and confirm AWS's email"
        return f"none raised{'' if heard else hint}"
