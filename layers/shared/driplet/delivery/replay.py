"""Decides whether a reply is one that an earlier run of its turn has finished. No I/O.

A reply is held back for as long as it does what a finished one did: the same sources, which are
then not read, and in the end the same text of its own. At the first difference it is sent.
"""

import hashlib
from collections.abc import Mapping

from driplet.chat.parts import Status
from driplet.delivery.names import Names
from driplet.delivery.progress import Ending, Script, SourceRead
from driplet.delivery.stored_errors import StoredError


class OwnText:
    """The lasting text that the handler adds by itself, however it is cut into fragments."""

    def __init__(self) -> None:
        self._tokens = hashlib.sha256()
        self._status: list[str] = []

    def add(self, part: str | Status) -> None:
        if isinstance(part, str):
            self._tokens.update(part.encode(errors="surrogatepass"))
        elif part.text.strip():
            above = self._status if part.merge == "append" else []
            self._status = above + [part.text] * part.keep

    def digest(self) -> str:
        whole = self._tokens.copy()
        whole.update(repr(self._status).encode())
        return whole.hexdigest()[:12]


class Replay:
    def __init__(
        self, names: Names, endings: Mapping[str, Ending], origin: str, *, in_stream: bool
    ) -> None:
        self._names = names
        self._endings = endings
        self._origin = origin
        self._origins = (origin, "") if in_stream else (origin,)
        self._ruled_out: set[str] = set()

    def was_cancelled_after(self, sources: int) -> bool:
        """Whether the first candidate was cancelled, and had read no more sources than these."""
        endings = (self._endings[name] for name in self.candidates()[:1])
        return any(each.cancelled and len(each.script.sources) == sources for each in endings)

    def candidates(self) -> list[str]:
        """The finished replies that this one may still turn out to be."""
        return [n for n in self._unclaimed() if n in self._endings and n not in self._ruled_out]

    def same_source(self, position: int, fingerprint: str) -> SourceRead | None:
        """How a candidate's reading of this source went, if any candidate read it."""
        for name in self.candidates():
            script = self._endings[name].script
            read = script.sources[position] if position < len(script.sources) else None
            if read is None or not read.fingerprints:
                same = not script.own_text
            else:
                same = fingerprint in read.fingerprints and not self._names.diverged
            if same:
                self._names.claim(*script.nested)
                return read or SourceRead(())
            self._ruled_out.add(name)
        return None

    def same_reply(self, script: Script) -> str | None:
        """Claims the candidate that did just this."""
        for name in self.candidates():
            earlier = self._endings[name].script
            if earlier.own_text in ("", script.own_text):
                self._names.claim(name)
                return name
        return None

    def hook_error(self, name: str) -> StoredError | None:
        return self._endings[name].hook_error

    def name_to_send_under(self) -> str:
        """That of a reply that was left unfinished here, to go on in its messages, or a new one."""
        unfinished = (name for name in self._unclaimed() if name not in self._endings)
        return self._names.take(self._origin, () if self._names.diverged else unfinished)

    def _unclaimed(self) -> list[str]:
        return [name for origin in self._origins for name in self._names.unclaimed(origin)]
