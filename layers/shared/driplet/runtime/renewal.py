"""The renewal function. A token from Instagram Login lasts 60 days, so it is renewed daily."""

import asyncio
import logging
from typing import Any
from urllib.parse import urlencode

from driplet.channels import calls
from driplet.channels.messenger import InstagramChannel
from driplet.channels.meta import is_facebook_token
from driplet.chat.errors import Refused
from driplet.runtime import telemetry
from driplet.runtime.services import Services

logger = logging.getLogger(__name__)

# Instagram renews no token that is younger.
_YOUNGEST_SECONDS = 24 * 3600


def handler(event: object, context: object) -> None:
    telemetry.start_logging()
    asyncio.run(renew_instagram_token(Services()))


async def renew_instagram_token(services: Services) -> None:
    services.read_secrets()
    settings, ssm = services.settings, services.aws_client("ssm")
    name = f"{settings.require('DRIPLET_SECRETS_PATH')}/{InstagramChannel.token_setting}"
    stored = _read(ssm, name)
    if not stored or is_facebook_token(stored["Value"]):
        return
    if services.clock() - stored["LastModifiedDate"].timestamp() < _YOUNGEST_SECONDS:
        return
    base = calls.base_url(settings, InstagramChannel.url_setting, InstagramChannel.default_url)
    query = urlencode({"grant_type": "ig_refresh_token", "access_token": stored["Value"].strip()})
    url = f"{base}/refresh_access_token?{query}"
    answer = await calls.request(services.http, "Instagram", "GET", url, timeout=20)
    if not (renewed := answer.json["access_token"].text):
        code = answer.json["error"]["code"].integer
        cause = f"Instagram did not renew its token (HTTP {answer.status}, error {code})"
        logger.error(cause)
        raise Refused(cause)
    # The owner may have stored another token meanwhile, or switched the channel off.
    if (_read(ssm, name) or {}).get("Version") == stored["Version"]:
        ssm.put_parameter(Name=name, Value=renewed, Type="SecureString", Overwrite=True)
        logger.info("Renewed Instagram's token")


def _read(ssm: Any, name: str) -> Any:
    return next(iter(ssm.get_parameters(Names=[name], WithDecryption=True)["Parameters"]), None)
