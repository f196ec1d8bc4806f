"""The worker function: the state machine's task."""

import asyncio
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driplet.channels.registry import PLATFORMS, missing_settings
from driplet.runtime.bot_file import start_bot
from driplet.runtime.runner import Job, run_job
from driplet.runtime.self_check import check_self
from driplet.runtime.services import RECHECK_SECONDS, Services, start_services
from driplet.runtime.telemetry import logging_turn
from driplet.store.inbox import key_of

logger = logging.getLogger(__name__)


class WorkerFailed(Exception):
    """Names only the kind of error, because the execution history keeps it for 90 days."""


class Worker:
    """Takes {"conversation", "entry", "machine"}, and returns {"wait": seconds}; 0 is done."""

    def __init__(self, bot_file: Path, services: Services | None = None) -> None:
        # One loop for the instance's life, so that connections are used again.
        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._services = services or start_services()
        self._bot = start_bot(self._services, bot_file)

    def __call__(self, event: Mapping[str, Any], context: Any) -> Mapping[str, object]:
        if "self_check" in event:
            return self.runner.run(check_self(self._services, self._bot))
        if "list_jobs" in event:
            return {} if self._bot.error else {"jobs": list(self._bot().jobs)}
        if "warm" in event:
            self.runner.run(self._services.account_limit.renew())
            return {"wait": 0}
        seconds_left = context.get_remaining_time_in_millis() / 1000
        return self.runner.run(self._work(event, seconds_left))

    async def _work(self, event: Mapping[str, Any], seconds_left: float) -> dict[str, int]:
        if not all(isinstance(event.get(name), str) for name in ("conversation", "entry")):
            raise WorkerFailed('the event must have "conversation" and "entry"')
        self._services.state_machine = event.get("machine", "")
        job = Job(event["conversation"], event["entry"], seconds_left, "give_up" in event)
        with logging_turn(key_of(job.entry)):
            try:
                await self._refresh_settings(job.conversation.partition(":")[0])
                return {"wait": await run_job(self._services, self._bot(), job)}
            except Exception as error:
                logger.exception("The worker failed")
                kind = type(error).__name__
        raise WorkerFailed(kind)

    async def _refresh_settings(self, channel: str) -> None:
        await self._services.refresh_settings()
        if channel in PLATFORMS and missing_settings(channel, self._services.settings):
            await self._services.refresh_settings(RECHECK_SECONDS)
