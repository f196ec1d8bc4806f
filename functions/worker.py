"""Answers messages with the bot in bot.py."""

from pathlib import Path

from driplet.runtime import cold_start

with cold_start():
    from driplet.runtime.services import starting_services

    with starting_services() as services:
        from driplet.runtime.worker import Worker
    handler = Worker(Path(__file__).with_name("bot.py"), services)
