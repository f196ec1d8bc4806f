"""Turns speech into text, at any server that has OpenAI's /audio/transcriptions."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import httpx

from driplet.llm.errors import AIError
from driplet.llm.providers import is_web_url

_OPENAI_URL = "https://api.openai.com/v1"
_ANSWER_SECONDS = 90.0
# The pauses before each further try, while the server is down.
_PAUSES = (1, 2, 4, 8, 15)
# The server goes by the file's name, and Messenger gives neither a name nor a type.
_EXTENSIONS = {
    "ogg": rb"OggS",
    "flac": rb"fLaC",
    "wav": rb"RIFF",
    "webm": rb"\x1a\x45\xdf\xa3",
    "m4a": rb"(?s)....ftyp",
    "mp3": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}


@dataclass(frozen=True)
class Transcriber:
    http: Callable[[], httpx.AsyncClient]
    model: str
    base_url: str = field(repr=False)
    key: str = field(repr=False)

    async def transcribe(self, audio: bytes) -> str:
        """Waits out a short outage. Raises `AIError`."""
        extension = next((name for name, at in _EXTENSIONS.items() if re.match(at, audio)), None)
        if extension is None:
            raise AIError(f"the audio is none of {', '.join(_EXTENSIONS)}")
        for pause in (*_PAUSES, None):
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    answer = await self._post(f"speech.{extension}", audio)
            except TimeoutError:
                raise AIError(f"transcription took over {_ANSWER_SECONDS:g} s") from None
            except httpx.HTTPError as error:
                cause = type(error).__name__
            else:
                if answer.status_code != 429 and answer.status_code < 500:
                    return _text_in(answer)
                cause = f"HTTP {answer.status_code}"
            await asyncio.sleep(pause or 0)
        raise AIError(f"the transcription server is down ({cause})")

    async def _post(self, name: str, audio: bytes) -> httpx.Response:
        url = httpx.URL(self.base_url)
        return await self.http().post(
            url.copy_with(path=f"{url.path.rstrip('/')}/audio/transcriptions"),
            headers={"authorization": f"Bearer {self.key}"} if self.key else {},
            data={"model": self.model},
            files={"file": (name, audio)},
            timeout=httpx.Timeout(None, connect=4.0),
        )


def _text_in(answer: httpx.Response) -> str:
    if not answer.is_success:
        check = "STT_API_KEY" if answer.status_code in (401, 403) else "STT_MODEL and STT_BASE_URL"
        raise AIError(f"transcription was refused (HTTP {answer.status_code}): check {check}")
    try:
        return str.strip(answer.json()["text"])
    except ValueError, LookupError, TypeError:
        raise AIError("the transcription server's answer has no text: check STT_BASE_URL") from None


def open_transcriber(
    settings: Mapping[str, str], http: Callable[[], httpx.AsyncClient]
) -> Transcriber | None:
    """The one that the STT_* settings name, or None without STT_MODEL."""
    model, base_url, key = (
        settings.get(name, "").strip() for name in ("STT_MODEL", "STT_BASE_URL", "STT_API_KEY")
    )
    if not model:
        return None
    if settings.get("LLM_PROVIDER", "").strip().lower() == "openai":
        model_url = settings.get("LLM_BASE_URL", "").strip() or _OPENAI_URL
        base_url = base_url or model_url
        if base_url.rstrip("/") == model_url.rstrip("/"):  # A key goes only to its own server.
            key = key or settings.get("LLM_API_KEY", "").strip()
    if not (key or base_url):
        raise ValueError("Set STT_API_KEY to an OpenAI key, or STT_BASE_URL to another server")
    if base_url and not is_web_url(base_url):
        raise ValueError("STT_BASE_URL must be a URL that starts with https:// or http://")
    if not (key.isascii() and key.isprintable()):
        raise ValueError("STT_API_KEY holds a line break or a character outside ASCII")
    return Transcriber(http, model, base_url or _OPENAI_URL, key)
