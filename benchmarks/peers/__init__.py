"""The other libraries: installed by name, each run by a small driver, as it comes and tuned.

A driver reads the model's stream over HTTP, as Driplet does, and hands it to its library.
"""

import asyncio
import json
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.children import CACHE, CannotRun, program, run
from benchmarks.rig import LONGEST_REPLY, Rig
from benchmarks.scenarios import LATENCY, Ask
from driplet.local.simulators import Chat, Simulator, TelegramSimulator

_DRIVERS = Path(__file__).parent
_MOST_REFUSALS = 100
_PYPI = ["chat-sdk[telegram]==0.4.41"]
_NPM = [
    *("chat@4.50.0", "@chat-adapter/telegram@4.48.0", "@chat-adapter/state-memory@4.49.0"),
    *("grammy@1.48.1", "@grammyjs/stream@1.1.0", "@grammyjs/auto-retry@2.0.2"),
]

DEFAULTS = "defaults"
# The two Chat SDKs have the same documented options. Both tunings use drafts and no placeholder.
# "quick" goes as fast as Telegram allows for a few seconds, and "steady" as it allows for minutes.
_TUNINGS: dict[str, Mapping[str, int]] = {
    DEFAULTS: {},
    "quick": {"update_ms": 250, "edit_ms": 1000},
    "steady": {"update_ms": 750},
}


@dataclass(frozen=True)
class Peer:
    library: str
    settings: str
    command: Sequence[object]
    # Telegram has drafts only in private chats.
    is_drafts_only: bool = False


def installed(name: str, packages: Sequence[str], install: Callable[[Path], object]) -> Path:
    """A folder of the cache, filled again whenever the list of packages changes."""
    folder, wanted = CACHE / name, "\n".join(packages)
    stamp = folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {' '.join(packages)}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        install(folder)
        stamp.write_text(wanted)
    return folder


def pip_install(python: str, packages: Sequence[str], folder: Path, *options: str) -> None:
    run(python, "-m", "pip", "install", "-q", "--target", folder, *options, *packages)


def install_peers() -> list[Peer]:
    python, node = sys.executable, program("node", "The npm libraries")
    if int((version := run(node, "--version"))[1:].split(".")[0]) < 26:
        raise CannotRun(f"The npm libraries need Node 26 or later, and {node} is {version}.")
    npm = [program("npm", "The npm libraries"), "install", "--no-package-lock", "--ignore-scripts"]
    pypi = installed("pypi", _PYPI, lambda folder: pip_install(python, _PYPI, folder))
    modules = installed("npm", _NPM, lambda to: run(*npm, "--no-audit", "--prefix", to, *_NPM))
    # Both languages look for packages beside the script.
    script = shutil.copy(_DRIVERS / "driver.mjs", modules)
    tunable = {
        "Vercel Chat SDK": [node, script, "vercel"],
        "chat-sdk": [python, shutil.copy(_DRIVERS / "driver.py", pypi)],
    }
    return [
        *(
            Peer(library, settings, [*command, json.dumps(tuning)])
            for library, command in tunable.items()
            for settings, tuning in _TUNINGS.items()
        ),
        # It has no option that bears on speed.
        Peer("@grammyjs/stream", DEFAULTS, [node, script, "grammy", "{}"], is_drafts_only=True),
    ]


def start_peer(rig: Rig, peer: Peer) -> tuple[Simulator, Ask]:
    """With a simulator of its own, as some of Telegram's limits are for a whole bot."""
    sim = TelegramSimulator(latency=LATENCY)
    urls = {"TELEGRAM_API_URL": rig.serve(sim.app), "LLM_BASE_URL": rig.settings["LLM_BASE_URL"]}
    driver = rig.start(peer.command, {**sim.credentials, **urls})

    async def ask(chat: Chat, question: str) -> None:
        request = {"stream": True, "messages": [{"role": "user", "content": question}]}
        answering = asyncio.create_task(driver.ask(chat=chat.id, topic=chat.topic, request=request))
        deadline = time.monotonic() + LONGEST_REPLY
        while not (await asyncio.wait([answering], timeout=0.5))[0]:
            if _is_stuck(chat) or time.monotonic() > deadline:
                answering.cancel()
                await driver.ask(abandon=chat.id)
                return
        answering.result()

    return sim, ask


def _is_stuck(chat: Chat) -> bool:
    """Some libraries repeat a refused edit for every remaining token, which takes minutes."""
    recent = chat.calls[-_MOST_REFUSALS:]
    return len(recent) == _MOST_REFUSALS and not any(call.took_effect for call in recent)
