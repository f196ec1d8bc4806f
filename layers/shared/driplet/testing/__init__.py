"""Test a bot, or anything that streams, with no AWS, platform or model."""

from driplet.llm import ToolCall
from driplet.testing.channel import MockChannel, Recorded
from driplet.testing.model import MockModel
from driplet.testing.tester import BotTester

__all__ = ["BotTester", "MockChannel", "MockModel", "Recorded", "ToolCall"]
