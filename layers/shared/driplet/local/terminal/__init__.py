"""`driplet chat`: a conversation with the dev server, drawn in a terminal as its platform would."""

from driplet.local.terminal.chats import NotDone, offers
from driplet.local.terminal.session import Session, open_session

__all__ = ["NotDone", "Session", "offers", "open_session"]
