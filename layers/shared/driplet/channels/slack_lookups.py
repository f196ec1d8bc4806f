"""Asks Slack for what its events leave out: people's names, and the thread so far."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace

from driplet.channels.inbound import Json
from driplet.channels.slack_events import name_in, readable, shown_by
from driplet.chat.errors import SendError
from driplet.chat.incoming import Message
from driplet.chat.wording import lines, note, one_line, quotation

logger = logging.getLogger(__name__)

_MAX_PAGES = 5
_MAX_POSTS = 30
_MAX_POST_CHARS = 2_000
_MAX_THREAD_CHARS = 8_000
_MAX_NAMES_A_TURN = 12
_MAX_NAMES_KEPT = 5_000
_MENTION = re.compile(r"@([UW][A-Z0-9]{6,})\b")


class Lookups:
    """What Slack does not give in time is left out, so that the question is still answered."""

    def __init__(self, get: Callable[[str, Mapping[str, str]], Awaitable[Json]]) -> None:
        self._get = get
        self._names: dict[str, str] = {}

    async def complete(self, message: Message, last_known: str) -> Message:
        bot = message.route.get("bot", "")
        # In a direct message's thread the bot hears all but the first message for itself.
        has_gap = message.in_thread and (message.in_group or not last_known)
        posts = await self._unheard(message, last_known.partition("/")[2]) if has_gap else []
        said = [(post, shown_by(post, bot)[:_MAX_POST_CHARS]) for post in posts]
        mentioned = _MENTION.findall(lines([message.text, *(text for _, text in said)]))
        asker = [message.sender] if message.in_group and not message.sender_name else []
        authors = (post["user"].id for post in reversed(posts) if not post["bot_id"])
        await self._learn_names([*asker, *authors, *mentioned])
        thread = [f"{self._author(post, bot)}: {self._with_names(text)}" for post, text in said]
        while len(thread) > 2 and sum(map(len, thread)) > _MAX_THREAD_CHARS:
            del thread[1]  # The first message says what the thread is about.
        earlier = [note("earlier in this thread"), quotation(lines(thread))] if thread else []
        return replace(
            message,
            text=self._with_names(message.text),
            sender_name=message.sender_name or self._names.get(message.sender, ""),
            details=lines([*earlier, message.details]),
        )

    async def _unheard(self, message: Message, after: str) -> list[Json]:
        """What was said to the bot, or by it, is in the transcript or was kept out on purpose."""
        route, unheard = message.route, list[Json]()
        bot, start = route.get("bot", ""), Json(after).number
        for post in await self._thread(message, after):
            if not start < post["ts"].number < message.sent_at:
                continue
            text = post["text"].text
            if f"<@{bot}" in text and not post["bot_id"]:
                if readable(text, bot).lower().split()[:1] == ["/reset"]:
                    unheard.clear()
            elif post["ts"].id == route["thread"] or (message.in_group and post["user"].id != bot):
                unheard.append(post)
        return unheard[:1] + unheard[1:][1 - _MAX_POSTS :]

    async def _thread(self, message: Message, after: str) -> list[Json]:
        query = {"channel": message.route["channel"], "ts": message.route["thread"], "limit": "200"}
        query |= {"oldest": after} if after else {}
        # Each page begins with the thread's first message.
        posts: dict[str, Json] = {}
        try:
            for _ in range(_MAX_PAGES):
                page = await self._get("conversations.replies", query)
                posts |= {post["ts"].id: post for post in page["messages"]}
                if not (cursor := page["response_metadata"]["next_cursor"].text):
                    break
                query |= {"cursor": cursor}
        except SendError as error:
            logger.warning("The thread so far is left out: %s", error)
        return list(posts.values())

    async def _learn_names(self, users: Iterable[str]) -> None:
        if len(self._names) > _MAX_NAMES_KEPT:
            self._names.clear()
        unknown = [user for user in dict.fromkeys(users) if user and user not in self._names]
        await asyncio.gather(*map(self._learn_name, unknown[:_MAX_NAMES_A_TURN]))

    async def _learn_name(self, user: str) -> None:
        try:
            found = (await self._get("users.info", {"user": user}))["user"]
            self._names[user] = one_line(name_in(found["profile"]) or found["name"].text)
        except SendError as error:
            logger.warning("A name is left out: %s", error)

    def _author(self, post: Json, bot: str) -> str:
        user = post["user"].id
        if user and user == bot:
            return "You"
        app = (post["bot_profile"]["name"] or post["username"]).text
        return self._names.get(user) or app or user or "Someone"

    def _with_names(self, text: str) -> str:
        return _MENTION.sub(lambda match: f"@{self._names.get(match[1]) or match[1]}", text)
