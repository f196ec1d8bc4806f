"""The files in events/: a signed webhook for each channel, a job, and the settings for both."""

import asyncio
import json
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driplet.chat.incoming import Message
from driplet.local.aws import LOCAL_NAME, aws_client, state_machine_arn
from driplet.local.guard import SAM_HOST
from driplet.local.lambdas import http_api_event
from driplet.local.simulators import SIMULATORS, Webhook, combined_settings
from driplet.local.stack import demo_settings
from driplet.store.inbox import Inbox
from driplet.store.table import Table, threaded

Event = dict[str, Any]

SETTINGS_FILE = "env.json"
JOB_FILE = "worker.json"


def webhook_events(text: str) -> dict[str, Event]:
    """By file name. Each is from a new chat, because a message is answered only once."""
    events = {}
    for name, simulator in SIMULATORS.items():
        for group in (False, True) if name == "telegram" else (False,):
            number = _new_number()
            ids = {"telegram": -number if group else number, "slack": f"D{number}"}
            chat = simulator().open_chat(group, id=ids.get(name, str(number)))
            events[f"{name}-group.json" if group else f"{name}.json"] = _event(chat.say(text))
    return events


def signed_now(event: Event) -> Event:
    """Slack's signature lasts five minutes. Any other event is returned as it is."""
    if event.get("rawPath") != "/webhooks/slack":
        return event
    return event | _event(SIMULATORS["slack"]().sign(event["body"].encode()))


def stored_job(aws_url: str, table_name: str, text: str, conversation: str = "") -> Event:
    """Store a Telegram message as the webhook does, but leave it to the caller to run the job."""
    conversation = conversation or f"telegram:{_new_number()}"
    chat = conversation.removeprefix("telegram:")
    message = Message(
        "telegram", str(_new_number()), conversation, conversation, chat, text, route={"chat": chat}
    )
    table = Table(table_name, threaded(aws_client("dynamodb", aws_url)), time.time)
    return {"conversation": conversation, "entry": asyncio.run(Inbox(table).accept(message))}


def function_settings(url: str, aws_url: str, name: str = LOCAL_NAME) -> dict[str, str]:
    """What points a built function at the local stack at these addresses."""
    sims = {channel: simulator() for channel, simulator in SIMULATORS.items()}
    return {
        "AWS_ENDPOINT_URL": aws_url,
        "DRIPLET_TABLE": name,
        "DRIPLET_BUCKET": name,
        "DRIPLET_STATE_MACHINE": state_machine_arn(name),
        "DRIPLET_SECRETS_PATH": "",
        **demo_settings(url),
        **combined_settings(sims, f"{url}/platforms"),
    }


def sam_local_settings(port: int, aws_port: int) -> Event:
    urls = (f"http://{SAM_HOST}:{number}" for number in (port, aws_port))
    return {"Parameters": function_settings(*urls)}


def write_events(folder: Path, events: Mapping[str, Event]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, event in events.items():
        (folder / name).write_text(json.dumps(event, indent=2) + "\n")


def _event(webhook: Webhook) -> Event:
    event = http_api_event("POST", webhook.path, webhook.headers, webhook.body)
    # An HTTP API passes JSON on as text.
    return event | {"body": webhook.body.decode(), "isBase64Encoded": False}


def _new_number() -> int:
    return 10**9 + secrets.randbelow(10**9)
