"""Receives each platform's webhooks."""

from driplet.runtime import cold_start, load_fastapi

with cold_start():
    from driplet.runtime.services import starting_services

    with starting_services() as services:
        load_fastapi()
        from driplet.runtime.webhook import webhook_handler
    handler = webhook_handler(services)
