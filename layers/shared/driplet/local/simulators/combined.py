"""Several simulators behind one address."""

from collections.abc import Mapping

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from .core import Simulator


def _prefix(sim: Simulator) -> str:
    return "/" + sim.url_setting.removesuffix("_API_URL").lower()


def _host(tenants: list[Simulator]) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        sim = next((sim for sim in tenants if sim.claims(Request(scope))), tenants[0])
        await sim.app(scope, receive, send)

    return app


def combined_app(sims: Mapping[str, Simulator]) -> Starlette:
    hosts: dict[str, list[Simulator]] = {}
    for sim in sims.values():
        hosts.setdefault(_prefix(sim), []).append(sim)
    return Starlette(routes=[Mount(prefix, _host(tenants)) for prefix, tenants in hosts.items()])


def combined_settings(sims: Mapping[str, Simulator], base_url: str) -> dict[str, str]:
    """The settings that point Driplet at `combined_app(sims)`, served at `base_url`.

    From then on, the links to users' files point there too.
    """
    settings: dict[str, str] = {}
    for sim in sims.values():
        sim.uploads.url = base_url.rstrip("/") + _prefix(sim)
        settings |= {**sim.credentials, sim.url_setting: sim.uploads.url}
    return settings
