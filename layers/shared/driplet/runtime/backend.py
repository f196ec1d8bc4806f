"""What a deployed bot's context gets from the store, the platform and the model."""

from dataclasses import dataclass

from driplet.chat.incoming import Message, Photo
from driplet.llm import AIError, Model
from driplet.runtime import telemetry
from driplet.runtime.services import Services
from driplet.store.lease import Lease

# As base64, this stays within the 5 MB that the strictest provider takes.
MAX_PHOTO_BYTES = 3_500_000


@dataclass(frozen=True)
class DeployedBackend:
    services: Services
    lease: Lease
    message: Message

    @property
    def model(self) -> Model:
        try:
            return self.services.model()
        except ValueError as error:
            raise AIError(str(error)) from None

    @property
    def max_tokens(self) -> int:
        return self.services.settings.number("LLM_MAX_TOKENS")

    async def history(self, max_chars: int) -> list[tuple[str, str]]:
        archive = self.services.archive
        return await self.lease.insist(lambda: archive.history(self.lease.conversation, max_chars))

    async def erase_history(self) -> None:
        archive = self.services.archive
        await self.lease.check()
        await self.lease.insist(lambda: archive.erase_history(self.lease.conversation))

    async def download(self, photo: str) -> Photo:
        channel = self.services.channel(self.message.channel)
        return await channel.download(self.message, photo, MAX_PHOTO_BYTES)

    def redact(self, text: str) -> str:
        return telemetry.redact(text)
