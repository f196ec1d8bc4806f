"""The doctor's checks. Each returns what it saw, or raises an error that says what to do."""

import asyncio
import hashlib
import hmac
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import httpx
from botocore.exceptions import ClientError

from driplet.channels.meta import MetaChannel
from driplet.channels.registry import PLATFORMS, missing_settings, switched_on
from driplet.channels.slack import Slack
from driplet.channels.telegram import ALLOWED_UPDATES, Telegram
from driplet.chat.errors import SendError
from driplet.cli.console import say
from driplet.cli.deployment import Deployment
from driplet.cli.model_check import check_model
from driplet.cli.problem import Problem
from driplet.llm import AIError
from driplet.local.mistakes import silent_mistakes
from driplet.runtime.settings import SettingError

# Telegram reports its last error for ever.
_RECENT_SECONDS = 900


async def examine(deployment: Deployment) -> bool:
    """Prints a line for each check. Returns whether all passed."""
    checks = _Checks(deployment)
    say(f"Checking {deployment}")
    passed = True
    for subject, check in checks.all().items():
        try:
            say(f"  ok    {subject}: {await check()}")
        except (Problem, SettingError, SendError, AIError, ValueError, ClientError) as error:
            say(f"  FAIL  {subject}: {error}")
            passed = False
    return passed


class _Checks:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._services = deployment.services
        self._settings = self._services.settings
        self._has_web = deployment.parameter("WebChat") == "true"

    def all(self) -> dict[str, Callable[[], Awaitable[str]]]:
        checks: dict[str, Callable[[], Awaitable[str]]]
        model = partial(check_model, self._deployment)
        checks = {"settings": self.settings, "model": model, "API": self.api}
        for name in switched_on(self._settings):
            if not missing_settings(name, self._settings):
                checks[f"{name} token"] = partial(self.token, name)
                checks[f"{name} webhook"] = partial(self.webhook, name)
        if "telegram token" in checks:
            checks["telegram delivery"] = self.telegram_delivery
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
        return f"channels: {', '.join(channels) or 'web only'}"

    async def api(self) -> str:
        url = self._deployment.output("ApiUrl")
        await self._expect(200, "GET", f"{url}/health")
        return url

    async def token(self, name: str) -> str:
        channel = self._services.channel(name)
        if isinstance(channel, Telegram):
            me = await channel.call("getMe")
            hint = "; to hear mentions in groups, turn off /setprivacy at @BotFather"
            return f"@{me['username']}{'' if me.get('can_read_all_group_messages') else hint}"
        if isinstance(channel, MetaChannel):
            return f"accepted, for the id {(await channel.call('me'))['id'].id}"
        if isinstance(channel, Slack):
            return f"accepted, in {(await channel.call('auth.test'))['team'].text}"
        return f"{PLATFORMS[name].required[0]} is well formed"

    async def webhook(self, name: str) -> str:
        """Sends what holds no message, so that the function's own secret is tried."""
        url, settings = self._deployment.webhook(name), self._settings
        await self._expect(401, "POST", url, content=b"{}")
        if name == "discord":  # Only Discord can sign.
            return "refuses an unsigned request"
        if name == "telegram":
            headers = {"x-telegram-bot-api-secret-token": settings["TELEGRAM_WEBHOOK_SECRET"]}
        elif name == "slack":
            now = str(int(time.time()))
            digest = _digest(settings["SLACK_SIGNING_SECRET"], f"v0:{now}:{{}}")
            headers = {"x-slack-request-timestamp": now, "x-slack-signature": f"v0={digest}"}
        else:
            secret = settings.get(f"{name.upper()}_APP_SECRET", settings["META_APP_SECRET"])
            headers = {"x-hub-signature-256": f"sha256={_digest(secret, '{}')}"}
        await self._expect(200, "POST", url, content=b"{}", headers=headers)
        return "takes a signed request, and refuses an unsigned one"

    async def telegram_delivery(self) -> str:
        info = await Telegram(self._settings, self._services.http).call("getWebhookInfo")
        mend = "run `driplet connect telegram`"
        if info["url"] != self._deployment.webhook("telegram"):
            raise Problem(f"Telegram delivers {'elsewhere' if info['url'] else 'nowhere'}; {mend}")
        if absent := set(ALLOWED_UPDATES) - set(info.get("allowed_updates", ())):
            raise Problem(f"Telegram is not asked for {', '.join(sorted(absent))}; {mend}")
        state = f"{info['pending_update_count']} updates waiting"
        if error := info.get("last_error_message"):
            age = time.time() - info["last_error_date"]
            state += f"; last error, {age / 60:.0f} minutes ago: {error}"
            if age < _RECENT_SECONDS:
                raise Problem(f"{state}; {mend if '401' in error else 'run the Errors query'}")
        return state

    async def web_chat(self) -> str:
        if "WEB_TOKEN_SECRET" not in self._settings:
            mend = "run `driplet secrets set --generate WEB_TOKEN_SECRET`"
            raise Problem(f"WEB_TOKEN_SECRET is not set; {mend}")
        if "WEB_ALLOWED_ORIGINS" not in self._settings:
            raise Problem("no site may use it; run `driplet secrets set WEB_ALLOWED_ORIGINS`")
        url = self._deployment.output("ChatUrl").rstrip("/")
        await self._expect(200, "GET", f"{url}/health")
        return url

    async def failures(self) -> str:
        count = len([failure async for failure in self._services.archive.failures()])
        return f"{count} on record{'; see `driplet failed`' if count else ''}"

    async def alarms(self) -> str:
        topic = self._deployment.output("AlarmTopic")
        describe = self._deployment.client("cloudwatch").describe_alarms
        alarms = await asyncio.to_thread(describe, ActionPrefix=topic, StateValue="ALARM")
        if names := [alarm["AlarmName"] for alarm in alarms["MetricAlarms"]]:
            raise Problem(f"{', '.join(names)} raised; see the runbook in docs/operations.md")
        listed = self._deployment.client("sns").list_subscriptions_by_topic(TopicArn=topic)
        heard = any(item["SubscriptionArn"].startswith("arn:") for item in listed["Subscriptions"])
        hint = ", but nobody would hear one; deploy with AlarmEmail, and confirm AWS's email"
        return f"none raised{'' if heard else hint}"

    async def _expect(self, status: int, method: str, url: str, **parts: Any) -> None:
        try:
            answer = await self._services.http().request(method, url, timeout=15, **parts)
        except httpx.HTTPError as error:
            raise Problem(f"{url} did not answer ({type(error).__name__})") from None
        if answer.status_code == 401 != status:
            raise Problem(
                "the function refuses the stored secret. After a change, wait 2 minutes; "
                "otherwise check that template.yaml leaves the variable blank"
            )
        if answer.status_code != status:
            raise Problem(f"{url} answered {answer.status_code}; run the Errors query")


def _digest(secret: str, text: str) -> str:
    return hmac.new(secret.encode(), text.encode(), hashlib.sha256).hexdigest()
