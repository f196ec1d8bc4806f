"""Chat platforms in process, each as strict as the real one.

They import nothing from the rest of Driplet, so that they can judge it.

    sim = SIMULATORS["telegram"]()
    chat = sim.open_chat(group=True)
    webhook = chat.say("hello")            # post this to the bot, which calls sim.app
    sim.inject(RateLimit(10), chat, kinds={"edit"})
    chat.messages, chat.draft, chat.calls  # what the user saw, and why
    chat.tap("Yes")                        # a webhook too, as is `answer_as_staff("Hi")`
    sim.on_report = deliver                # gets (chat, webhook) for each status and echo
"""

from .chat import Call, Chat, Fault
from .combined import combined_app, combined_settings
from .core import Simulator
from .discord import DiscordSimulator
from .faults import (
    Blocked,
    ChatGone,
    DisguisedBlock,
    DropConnection,
    DropRequest,
    ExpiredToken,
    GatewayError,
    LateApply,
    Outage,
    OutsideWindow,
    PaymentProblem,
    RateLimit,
    RefuseDrafts,
    RefuseMarkup,
    RefuseRich,
    SlowAnswer,
    TemporaryError,
    UnknownError,
)
from .messenger import InstagramSimulator, MessengerSimulator
from .records import Choice, Message, Webhook
from .slack import SlackSimulator
from .telegram import TelegramSimulator
from .whatsapp import WhatsAppSimulator
from .wire import transport

SIMULATORS: dict[str, type[Simulator]] = {
    "telegram": TelegramSimulator,
    "whatsapp": WhatsAppSimulator,
    "messenger": MessengerSimulator,
    "instagram": InstagramSimulator,
    "discord": DiscordSimulator,
    "slack": SlackSimulator,
}

__all__ = [
    "SIMULATORS",
    "Blocked",
    "Call",
    "Chat",
    "ChatGone",
    "Choice",
    "DisguisedBlock",
    "DropConnection",
    "DropRequest",
    "ExpiredToken",
    "Fault",
    "GatewayError",
    "LateApply",
    "Message",
    "Outage",
    "OutsideWindow",
    "PaymentProblem",
    "RateLimit",
    "RefuseDrafts",
    "RefuseMarkup",
    "RefuseRich",
    "Simulator",
    "SlowAnswer",
    "TemporaryError",
    "UnknownError",
    "Webhook",
    "combined_app",
    "combined_settings",
    "transport",
]
