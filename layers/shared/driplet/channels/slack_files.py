"""Sends a file to Slack: it is uploaded first, and then shared in the chat."""

import asyncio
from contextlib import suppress

from driplet.channels import calls
from driplet.channels.slack_api import SlackApi
from driplet.chat.errors import Refused, SendError, Unavailable
from driplet.chat.file import File

# The waits before each look at whether the file shows.
_LOOKS = (0.4, 0.6, 1.0, 2.0, 4.0)


async def share_file(api: SlackApi, file: File, channel: str, thread: str | None) -> str | None:
    """Returns the id of its message, if Slack has told it."""
    try:
        file_id = await _upload(api, file)
    except Unavailable as error:  # Nobody sees a file that is not shared.
        raise Unavailable(str(error), maybe_sent=False) from None
    fields = calls.merged({"files": [{"id": file_id}], "channel_id": channel, "thread_ts": thread})
    try:
        await api.call("files.completeUploadExternal", fields, form=True)
    except Unavailable as error:
        if error.maybe_sent and (message_id := await _await_message(api, file_id, channel)):
            return message_id
        raise
    return await _await_message(api, file_id, channel)


async def _upload(api: SlackApi, file: File) -> str:
    about = {"filename": file.name, "length": len(file.data)}
    place = await api.call("files.getUploadURLExternal", about, form=True)
    hosts, url = api.file_hosts, place["upload_url"].text
    if not hosts.has(url):
        raise Refused("Slack wants the file on an unknown host")
    # The link is its own credential, so the token stays behind.
    upload = calls.Upload.of("file", file)
    answer = await calls.request(hosts.http, "Slack", "POST", url, upload=upload)
    if not answer.ok:
        raise answer.unexpected()
    return place["file_id"].id


async def _await_message(api: SlackApi, file_id: str, channel: str) -> str | None:
    """Slack shares a file only after it has answered, so the next message could overtake it."""
    with suppress(SendError):
        for seconds in _LOOKS:
            await asyncio.sleep(seconds)
            shares = (await api.get("files.info", {"file": file_id}))["file"]["shares"]
            if share := (shares["public"][channel] or shares["private"][channel]).first:
                return share["ts"].id
    return None
