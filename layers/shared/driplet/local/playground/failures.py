"""What went wrong in turns, picked from the functions' logs. A chat shows only the apology."""

import logging

from driplet.local.logs import Raised
from driplet.local.playground.drawing import Json
from driplet.runtime import telemetry
from driplet.runtime.bot_file import BotNotLoaded


class Failures(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        # Each with its turn's key, oldest first.
        self.found: list[tuple[str, Json]] = []

    def emit(self, record: logging.LogRecord) -> None:
        turn, error = telemetry.current_turn(), record.exc_info and record.exc_info[1]
        reason = vars(record).get("outcome") and vars(record).get("reason")
        # The page has a place of its own for a bot that does not load.
        if isinstance(error, BotNotLoaded) or record.module == "bot_file":
            return
        if error:
            raised = Raised.of(error)
            self._add(turn, f"{record.getMessage()}: {raised.summary}", raised.place, raised.trace)
        elif reason and not reason.startswith("the handler raised"):
            self._add(turn, f"The turn failed: {reason}")

    def _add(self, turn: str, summary: str, place: str = "", trace: str = "") -> None:
        about = {"summary": telemetry.redact(summary), "place": place, "trace": trace}
        self.found.append((turn, {"id": len(self.found) + 1, **about}))
