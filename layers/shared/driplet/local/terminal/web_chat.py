"""The web chat, through the API that the widget uses."""

import time
from collections.abc import Iterator
from pathlib import Path

import httpx
from httpx_sse import connect_sse

from driplet.local.simulators.markup import markdown_reader, plain
from driplet.local.terminal.chats import LOOK_SECONDS, Json, NotDone, RemoteChat, accepted
from driplet.local.terminal.screen import Bubble, Screen


class WebChat(RemoteChat):
    def __init__(self, http: httpx.Client) -> None:
        super().__init__(http)
        self._read = markdown_reader(html=False, breaks=True)
        self._unsent: Json | None = None
        self._reply_id = ""
        self._bubbles: list[Bubble] = []
        # The replies that are in `_bubbles`, and each bubble's buttons.
        self._known: set[str] = set()
        self._buttons: dict[str, list[Json]] = {}
        self._version = ""

    def say(self, text: str) -> None:
        self._unsent = {"text": text}

    def attach(self, file: Path, caption: str) -> None:
        raise NotDone("the web chat takes no files")

    def tap(self, bubble: Bubble, number: int) -> None:
        self._unsent = {"button": self._buttons[bubble.id][number]["id"]}

    def answer_as_staff(self, text: str) -> None:
        raise NotDone("staff cannot answer in this kind of chat")

    def stop(self) -> None:
        self._http.post(f"/chat/{self._reply_id}/stop", headers=self._signed_in())

    def follow(self) -> Iterator[Screen]:
        if message := self._unsent:
            self._unsent = None
            yield from self._send(message | {"conversation": self._name})
        while (web := self._state()["web"])["busy"]:
            yield Screen(self._bubbles, busy=True)
            time.sleep(LOOK_SECONDS)
        if web["version"] != self._version:
            self._version = web["version"]
            self._catch_up()
        yield Screen(self._bubbles)

    def _send(self, body: Json) -> Iterator[Screen]:
        text, bubbles = "", []
        with connect_sse(self._http, "POST", "/chat", json=body, headers=self._signed_in()) as sse:
            accepted(sse.response)
            for frame in (event.json() for event in sse.iter_sse() if event.data):
                if frame["type"] == "start":
                    self._reply_id = frame["id"]
                    self._known.add(frame["id"])
                elif frame["type"] == "error":
                    raise NotDone(frame["message"])
                text = frame.get("fullText", text + frame.get("text", ""))
                bubble = self._bubble(self._reply_id, text, frame)
                bubbles = [bubble] if bubble.runs or bubble.files else []
                yield Screen(self._bubbles + bubbles, busy=True)
        self._bubbles += bubbles

    def _catch_up(self) -> None:
        """Adds what the bot has said by itself."""
        messages: list[Json] = []
        query = {"conversation": self._name, "draw": "1", "before": ""}
        while query["before"] is not None and self._known.isdisjoint(m["id"] for m in messages):
            answer = self._http.get("/chat/history", params=query, headers=self._signed_in())
            page = accepted(answer).json()
            messages, query["before"] = page["messages"] + messages, page["before"]
        self._bubbles += (
            self._bubble(f"{message['id']}/{number}", message["content"], message)
            for number, message in enumerate(messages)
            if message["id"] not in self._known and message["role"] == "assistant"
        )
        self._known.update(message["id"] for message in messages)

    def _bubble(self, id: str, text: str, fields: Json) -> Bubble:
        runs = plain(text) if fields.get("format") == "plain" else self._read(text).runs
        files = [
            self._save(file["name"], file["path"], self._signed_in())
            for file in fields.get("files", ())
        ]
        buttons = self._buttons[id] = fields.get("buttons", [])
        return Bubble(id, runs, files, tuple(button["label"] for button in buttons))

    def _signed_in(self) -> dict[str, str]:
        """Afresh, because passing time outlasts a token."""
        return {"authorization": f"Bearer {self._http.post('/playground/token').json()['token']}"}
