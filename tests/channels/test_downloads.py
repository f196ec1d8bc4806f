"""A file is fetched only from the platform's own hosts. No request here leaves the process."""

import pytest

from driplet import AttachmentUnreadable
from tests.channels.rig import Rig

HOSTS = {
    "slack": "files.slack.com",
    "discord": "cdn.discordapp.com",
    "messenger": "cdn.fbsbx.com",
    "instagram": "scontent.cdninstagram.com",
}
every_host = pytest.mark.parametrize(("name", "host"), HOSTS.items())


@every_host
async def test_only_slack_is_sent_a_token(name, host):
    rig = Rig(name)
    rig.answer(302, headers={"location": "/b"})
    rig.answer(200, content=b"data")
    assert await rig.channel.download(f"https://{host}/a", 4) == b"data"
    assert ("authorization" in rig.requests[-1].headers) == (name == "slack")


@every_host
@pytest.mark.parametrize("link", ["https://{}.other.example/a", "https://{}@other.example/a"])
async def test_a_link_or_a_redirect_to_another_host_is_not_followed(name, host, link):
    rig = Rig(name)
    rig.answer(302, headers={"location": link.format(host)})
    for source in (link.format(host), f"https://{host}/a"):
        with pytest.raises(AttachmentUnreadable, match="unknown host"):
            await rig.channel.download(source, 100)
    assert [request.url.host for request in rig.requests] == [host]
