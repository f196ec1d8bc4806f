"""Fetches users' files, from the platform's own hosts only."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urljoin

from driplet.channels import calls
from driplet.channels.registry import Http
from driplet.chat.attachment import AttachmentUnreadable, too_large

_MAX_REDIRECTS = 3
_HOST = re.compile(r"https://([a-z0-9.-]+)/")


@dataclass(frozen=True)
class FileHosts:
    http: Http
    platform: str
    # Each with its subdomains.
    domains: Sequence[str]
    # A stand-in for the platform serves its files under the API's URL.
    api_url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    async def fetch(self, url: str, max_bytes: int) -> calls.Response:
        """Raises `SendError` where another try may work, and else `AttachmentUnreadable`."""
        for _ in range(_MAX_REDIRECTS + 1):
            if not self.has(url):
                raise AttachmentUnreadable(f"{self.platform} keeps the file on an unknown host")
            answer = await calls.request(
                self.http, self.platform, "GET", url, headers=self.headers, max_bytes=max_bytes
            )
            if not (300 <= answer.status < 400 and "location" in answer.headers):
                break
            url = urljoin(url, answer.headers["location"])
        if answer.status == 429 or answer.status >= 500:
            raise answer.unexpected()
        if not answer.ok:
            reason = f"{self.platform} did not give the file (HTTP {answer.status})"
            raise AttachmentUnreadable(reason)
        if answer.content is None:
            raise too_large(max_bytes)
        return answer

    async def read(self, url: str, max_bytes: int) -> bytes:
        return (await self.fetch(url, max_bytes)).content or b""

    def has(self, url: str) -> bool:
        host = f".{match[1]}" if (match := _HOST.match(url)) else ""
        is_known = any(host.endswith(f".{domain}") for domain in self.domains)
        return is_known or url.startswith(f"{self.api_url}/")
