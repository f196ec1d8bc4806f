"""The web chat, through the API that the widget uses."""

from collections.abc import Iterator
from pathlib import Path

import httpx
from httpx_sse import connect_sse

from driplet.local.simulators.markup import markdown_reader, plain
from driplet.local.terminal.chats import Json, NotDone, RemoteChat, accepted
from driplet.local.terminal.screen import Bubble, Screen


class WebChat(RemoteChat):
    def __init__(self, http: httpx.Client) -> None:
        super().__init__(http)
        self._unsent: Json | None = None
        self._reply_id = ""
        self._bubbles: list[Bubble] = []

    def say(self, text: str) -> None:
        self._unsent = {"text": text}

    def attach(self, file: Path, caption: str) -> None:
        raise NotDone("the web chat takes no files")

    def tap(self, bubble: Bubble, number: int) -> None:
        raise NotDone("TODO")

    def answer_as_staff(self, text: str) -> None:
        raise NotDone("staff cannot answer in this kind of chat")

    def stop(self) -> None:
        self._http.post(f"/chat/{self._reply_id}/stop", headers=self._signed_in())

    def follow(self) -> Iterator[Screen]:
        if message := self._unsent:
            self._unsent = None
            yield from self._send(message | {"conversation": self._name})
        yield Screen(self._bubbles)

    def _send(self, body: Json) -> Iterator[Screen]:
        read, reply, bubbles = markdown_reader(html=False, breaks=True), "", []
        with connect_sse(self._http, "POST", "/chat", json=body, headers=self._signed_in()) as sse:
            accepted(sse.response)
            frames = (event.json() for event in sse.iter_sse() if event.data)
            self._reply_id = next(frames)["id"]
            for frame in frames:
                if frame["type"] == "error":
                    raise NotDone(frame["message"])
                reply = frame.get("fullText", reply + frame.get("text", ""))
                runs = plain(reply) if frame.get("format") == "plain" else read(reply).runs
                bubbles = [Bubble(self._reply_id, runs)] if runs else []
                yield Screen(self._bubbles + bubbles, busy=True)
        self._bubbles += bubbles

    def _signed_in(self) -> dict[str, str]:
        """Afresh, because passing time outlasts a token."""
        return {"authorization": f"Bearer {self._http.post('/playground/token').json()['token']}"}
