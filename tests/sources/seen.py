"""What a source gives the engine, sorted by kind."""

from dataclasses import dataclass, field

from driplet.chat.parts import Retraction, Shortfall, Status, Usage
from driplet.sources.reading import read

USING = Status("Using weather…", keep=False)


@dataclass
class Seen:
    # Text and statuses in order, with neighbouring text joined.
    shown: list = field(default_factory=list)
    usage: list = field(default_factory=list)
    shortfalls: list = field(default_factory=list)
    raised: str = ""

    def add(self, part):
        if isinstance(part, Usage):
            self.usage.append(part)
        elif isinstance(part, Shortfall):
            self.shortfalls.append(part.kind)
        elif isinstance(part, Retraction):
            self.shown[-1] = self.shown[-1][: -part.characters]
        elif isinstance(part, str) and self.shown and isinstance(self.shown[-1], str):
            self.shown[-1] += part
        elif part:
            self.shown.append(part)


async def seen(source, *, may_raise=False, **options):
    result = Seen()
    try:
        async for part in read(source, **options):
            result.add(part)
    except Exception as error:
        if not may_raise:
            raise
        result.raised = type(error).__name__
    return result
