"""Reads Slack's events and taps, and the messages of a thread."""

import re
from collections.abc import Iterator
from dataclasses import replace

from driplet.channels.inbound import Json, attachment, with_command, with_content
from driplet.chat.attachment import Attachment
from driplet.chat.incoming import Message
from driplet.chat.wording import forward, lines, note, quotation

# Every other subtype is an edit, a bot's message or a notice.
_FROM_PEOPLE = ("", "file_share", "me_message", "thread_broadcast")
_REFERENCE = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


def message_in(envelope: Json) -> Message | None:
    event, team = envelope["event"], envelope["team_id"].id
    channel, ts, user = event["channel"].id, event["ts"].id, event["user"].id
    bot = envelope["authorizations"].first["user_id"].id
    direct = event["channel_type"].text == "im" or channel.startswith("D")
    kind = event["type"].text
    if not (kind == "app_mention" or (kind == "message" and direct)):
        return None
    if not (team and channel and ts and user) or user in (bot, "USLACKBOT"):
        return None
    if event["bot_id"] or event["edited"] or event["subtype"].text not in _FROM_PEOPLE:
        return None
    if not (event["text"].text or event["files"] or event["attachments"]):
        return None
    # A thread for each direct message would start each one with no history.
    thread = event["thread_ts"].id or ("" if direct else ts)
    message = replace(
        _from_user(user, team, channel, thread, ts, direct=direct),
        sender_name=name_in(event["user_profile"]),
        text=readable(event["text"].text, bot),
        route=_route(channel, thread, bot, user, (event["user_team"] or event["team"]).id or team),
        room_route=_route(channel, "", bot, "", team) if thread else None,
        raw=event.value,
    )
    files, details = list(map(_file, event["files"])), lines(_shared(event, bot))
    return with_command(with_content(message, files, details) if files or details else message)


def tap_in(payload: Json) -> Message | None:
    action, post, user = payload["actions"].first, payload["message"], payload["user"]
    team, channel = (payload["team"]["id"] or user["team_id"]).id, payload["channel"]["id"].id
    tapped, at = payload["container"]["message_ts"].id, action["action_ts"].id
    if not (team and channel and tapped and at and user["id"].id and action["action_id"].id):
        return None
    if action["type"].text != "button" or action["url"]:  # A link has done its work already.
        return None
    thread = (payload["container"]["thread_ts"] or post["thread_ts"]).id
    # A message that someone has replied to names itself as its thread, but was not sent in one.
    thread = "" if thread == tapped else thread
    return replace(
        _from_user(user["id"].id, team, channel, thread, at, direct=channel.startswith("D")),
        text=readable(action["text"]["text"].text, post["user"].id),
        button=action["action_id"].id,
        button_message_id=tapped,
        mergeable=False,
        route=_route(channel, thread, post["user"].id, user["id"].id, user["team_id"].id or team),
        raw=payload.value,
    )


def stop_in(envelope: Json) -> Message | None:
    """Slack's stop button belongs to a thread and names no reply, just like a typed /stop."""
    event, team = envelope["event"], envelope["team_id"].id
    user, channel, thread = event["user"].id, event["channel"].id, event["thread_ts"].id
    if event["type"].text != "agent_session_stopped":
        return None
    if not (team and user and channel and thread and (at := event["event_ts"].id)):
        return None
    stop = _from_user(user, team, channel, thread, at, direct=channel.startswith("D"))
    return with_command(replace(stop, text="/stop", route=_route(channel, thread, "", user, team)))


def _from_user(
    user: str, team: str, channel: str, thread: str, ts: str, *, direct: bool
) -> Message:
    chat = f"slack:{team}/{channel}"
    return Message(
        channel="slack",
        # One message can arrive under several event ids.
        id=f"{channel}/{ts}",
        conversation=f"{chat}:{thread}" if thread else chat,
        chat=chat,
        sender=user,
        in_group=not direct,
        in_thread=thread not in ("", ts),
        sent_at=Json(ts).number,
    )


def _route(channel: str, thread: str, bot: str, user: str, team: str) -> dict[str, str]:
    """`team` is the user's own, which in a shared channel need not be the bot's."""
    return {"channel": channel, "thread": thread, "bot": bot, "user": user, "team": team}


def name_in(profile: Json) -> str:
    return (profile["display_name"] or profile["real_name"]).text


def shown_by(post: Json, bot: str) -> str:
    """All that a message of a thread shows. An app's words may be in its blocks alone."""
    blocks = (
        readable(part["text"].text, bot)
        for block in post["blocks"]
        for part in (block["text"], *block["fields"], *block["elements"])
    )
    files = (note("file", file["name"].text) for file in post["files"])
    words = dict.fromkeys([readable(post["text"].text, bot), *blocks])
    return lines([*words, *_shared(post, bot), *files])


def _file(file: Json) -> Attachment:
    # A file that is kept elsewhere, such as in Google Drive, has a link to that host.
    copies = () if file["is_external"] else ("url_private", "thumb_1024", "thumb_720")
    return attachment(
        "voice" if file["subtype"].text == "slack_audio" else None,
        file["mimetype"].text,
        file["name"].text,
        *(file[copy].text for copy in copies),
    )


def _shared(post: Json, bot: str) -> Iterator[str]:
    """Slack's "attachments" are forwarded messages, previews of links, and apps' cards."""
    for card in post["attachments"]:
        fields = (f"{field['title'].text}: {field['value'].text}" for field in card["fields"])
        words = lines([card["pretext"].text, card["title"].text, card["text"].text, *fields])
        words = readable(words or card["fallback"].text, bot)
        if card["is_share"] or card["is_msg_unfurl"]:
            yield forward(card["author_name"].text or "someone", words)
        else:
            yield quotation(words)


def readable(text: str, bot: str) -> str:
    """What the user typed, without Slack's escapes and the mention of the bot."""
    mention = rf"<@{re.escape(bot)}(\|[^<>]*)?> ?" if bot else r"^\s*<@[^<>]*>"
    text = _REFERENCE.sub(_spell_out, re.sub(mention, "", text))
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def _spell_out(reference: re.Match[str]) -> str:
    target, label = reference[1], reference[2] or ""
    if target.startswith(("@", "#")):
        return target[0] + (label or target[1:])
    if target.startswith("!"):
        return label or f"@{target[1:]}"
    # Slack makes a link of a typed "example.org", with what was typed as its label.
    if label and target.partition(":")[2].removeprefix("//") != label != target:
        return f"{label} ({target})"
    return label or target
