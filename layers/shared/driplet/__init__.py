"""Driplet streams an LLM's reply into chat apps. This file is the whole public surface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driplet.bot.context import Context as Context
    from driplet.bot.router import Bot as Bot
    from driplet.channels.ready_made import Slack as Slack
    from driplet.channels.ready_made import Telegram as Telegram
    from driplet.channels.ready_made import WhatsApp as WhatsApp
    from driplet.chat.attachment import Attachment as Attachment
    from driplet.chat.attachment import AttachmentUnreadable as AttachmentUnreadable
    from driplet.chat.errors import MarkupRefused as MarkupRefused
    from driplet.chat.errors import MessageGone as MessageGone
    from driplet.chat.errors import OutsideWindow as OutsideWindow
    from driplet.chat.errors import RateLimited as RateLimited
    from driplet.chat.errors import Refused as Refused
    from driplet.chat.errors import RefusedByUser as RefusedByUser
    from driplet.chat.errors import SendError as SendError
    from driplet.chat.errors import Unavailable as Unavailable
    from driplet.chat.file import File as File
    from driplet.chat.file import FileLimit as FileLimit
    from driplet.chat.file import FileRefused as FileRefused
    from driplet.chat.incoming import Message as Message
    from driplet.chat.incoming import UnknownConversation as UnknownConversation
    from driplet.chat.incoming import UnknownJob as UnknownJob
    from driplet.chat.parts import Callback as Callback
    from driplet.chat.parts import Status as Status
    from driplet.chat.target import CallLimit as CallLimit
    from driplet.chat.target import Capabilities as Capabilities
    from driplet.chat.target import Outgoing as Outgoing
    from driplet.chat.target import StreamTarget as StreamTarget
    from driplet.chat.texts import Texts as Texts
    from driplet.delivery.hooks import Payload as Payload
    from driplet.delivery.hooks import SkipSend as SkipSend
    from driplet.delivery.options import StreamOptions as StreamOptions
    from driplet.delivery.results import StreamResult as StreamResult
    from driplet.delivery.standalone import stream_text as stream_text
    from driplet.llm import AIError as AIError
    from driplet.llm import AITimeoutError as AITimeoutError
    from driplet.text import split_message as split_message
    from driplet.turn.report import TurnReport as TurnReport
    from driplet.turn.steps import Interrupted as Interrupted

# Loaded on first use: the webhook imports this package, and needs none of them.
_EXPORTS = {
    "bot.context": "Context",
    "bot.router": "Bot",
    "channels.ready_made": "Slack Telegram WhatsApp",
    "chat.attachment": "Attachment AttachmentUnreadable",
    "chat.file": "File FileLimit FileRefused",
    "chat.texts": "Texts",
    "chat.incoming": "Message UnknownConversation UnknownJob",
    "llm": "AIError AITimeoutError",
    "chat.errors": "MarkupRefused MessageGone RateLimited Refused RefusedByUser SendError"
    " OutsideWindow Unavailable",
    "chat.parts": "Callback Status",
    "delivery.results": "StreamResult",
    "delivery.hooks": "Payload SkipSend",
    "delivery.options": "StreamOptions",
    "delivery.standalone": "stream_text",
    "chat.target": "CallLimit Capabilities Outgoing StreamTarget",
    "text": "split_message",
    "turn.report": "TurnReport",
    "turn.steps": "Interrupted",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'driplet' has no attribute {name!r}")
        return getattr(import_module(f"driplet.{_HOMES[name]}"), name)
