"""One chat on the dev server, through the playground's API."""

import secrets
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx

from driplet.local.terminal.screen import Bubble, Screen

Json = dict[str, Any]

LOOK_SECONDS = 0.05


class NotDone(Exception):
    """Its text tells the user why."""


def open_client(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, trust_env=False, timeout=httpx.Timeout(None, connect=2))


def offers(url: str, view: str) -> bool:
    """Whether a dev server is at `url`, and can show this kind of chat."""
    with open_client(url) as http, suppress(httpx.HTTPError, ValueError, LookupError, TypeError):
        return bool(http.get("/playground/setup", timeout=2).json()["views"][view]["available"])
    return False


def accepted(response: httpx.Response) -> httpx.Response:
    if response.is_error:
        response.read()
        is_ours = response.status_code < 500 and "error" in response.json()
        raise NotDone(response.json()["error"] if is_ours else f"HTTP {response.status_code}")
    return response


class RemoteChat(ABC):
    def __init__(self, http: httpx.Client) -> None:
        self._http = http
        self._name = secrets.token_hex(8)
        self._room = f"/playground/rooms/{self._name}"
        self._saved: dict[object, str] = {}
        # From now on, the room keeps this chat's failures.
        self.failures()

    @abstractmethod
    def say(self, text: str) -> None: ...

    @abstractmethod
    def attach(self, file: Path, caption: str) -> None: ...

    @abstractmethod
    def tap(self, bubble: Bubble, number: int) -> None: ...

    @abstractmethod
    def answer_as_staff(self, text: str) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def follow(self) -> Iterator[Screen]:
        """The whole chat, again and again until no turn is running."""

    def pass_time(self, span: str) -> None:
        accepted(self._http.post("/playground/time", json={"span": span}))

    def failures(self) -> list[Json]:
        return list(self._state()["failures"])

    def _state(self, seen: str = "") -> Json:
        return dict(accepted(self._http.get(self._room, params={"seen": seen})).json())

    def _save(self, name: str, url: str, headers: Mapping[str, str] = {}) -> tuple[str, str]:
        """Downloads a file once. Its name is the bot's choice, so it is given no say in where."""
        if url not in self._saved:
            path = self._downloads / f"{len(self._saved) + 1}-{Path(name).name[-100:]}"
            answer = self._http.get(url, headers=headers, follow_redirects=True)
            path.write_bytes(accepted(answer).content)
            self._saved[url] = str(path)
        return name, self._saved[url]

    @cached_property
    def _downloads(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="driplet-"))


class PlatformChat(RemoteChat):
    def __init__(self, http: httpx.Client, view: str) -> None:
        super().__init__(http)
        self._view = view
        self._pane: Json = {"version": "", "messages": [], "draft": None, "typing": False}

    def say(self, text: str) -> None:
        self._post("say", json={"text": text})

    def attach(self, file: Path, caption: str) -> None:
        self._post("attach", params={"name": file.name, "text": caption}, content=file.read_bytes())

    def tap(self, bubble: Bubble, number: int) -> None:
        self._post("tap", json={"message": bubble.id, "number": number})

    def answer_as_staff(self, text: str) -> None:
        self._post("staff", json={"text": text})

    def stop(self) -> None:
        self._http.post(f"{self._room}/stop")

    def follow(self) -> Iterator[Screen]:
        while True:
            panes = self._state(self._pane["version"])["panes"]
            pane = self._pane = panes.get(self._view, self._pane)
            bubbles = [self._bubble(each) for each in pane["messages"] if each["role"] == "bot"]
            if not pane.get("busy"):
                yield Screen(bubbles, "the bot is paused" if pane.get("paused_until") else "")
                return
            draft = [Bubble("draft", pane["draft"]["runs"], note="draft")] if pane["draft"] else []
            yield Screen(
                bubbles + draft, (pane["typing_label"] or "typing…") * pane["typing"], busy=True
            )
            time.sleep(LOOK_SECONDS)

    def _post(self, action: str, **request: Any) -> None:
        accepted(self._http.post(f"{self._room}/{self._view}/{action}", **request))

    def _bubble(self, message: Json) -> Bubble:
        def url(number: int) -> str:
            query = httpx.QueryParams(message=message["id"], number=number)
            return f"{self._room}/{self._view}/file?{query}"

        files = [self._save(file["name"], url(n)) for n, file in enumerate(message["files"])]
        tasks = [(task["title"], task["state"].replace("_", " ")) for task in message["tasks"]]
        note = "edited" if message["edited"] else ""
        return Bubble(message["id"], message["runs"], files, tuple(message["buttons"]), tasks, note)
