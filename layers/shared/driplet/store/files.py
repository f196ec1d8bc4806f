"""The bytes of the files that the bot sends, in a bucket that drops them after three days."""

import asyncio
import gc
import hashlib

from botocore.exceptions import ClientError

from driplet.chat.file import File
from driplet.store.table import Transport, aws_errors

_MOST_UNCOLLECTED_BYTES = 5 * 10**6


class FileBucket:
    """Every method raises `StoreUnavailable` if trying again later may help."""

    def __init__(self, name: str, transport: Transport) -> None:
        self._bucket = {"Bucket": name}
        self._transport = transport
        self._uncollected = 0

    async def put(self, conversation: str, file: File) -> None:
        self._note_in_memory(file.data)
        with aws_errors():
            stored = {"Key": _folder(conversation) + file.key, "Body": file.data}
            await self._transport("put_object", self._bucket | stored)

    async def get(self, conversation: str, key: str) -> bytes | None:
        """None once they have expired."""
        try:
            with aws_errors():
                wanted = self._bucket | {"Key": _folder(conversation) + key}
                answer = await self._transport("get_object", wanted)
                self._note_in_memory(data := await asyncio.to_thread(answer["Body"].read))
                return bytes(data)
        except ClientError as error:
            if error.response["Error"]["Code"] != "NoSuchKey":
                raise
        return None

    async def erase(self, conversation: str) -> int:
        """Returns the number of files."""
        erased, folder = 0, self._bucket | {"Prefix": _folder(conversation)}
        with aws_errors():
            while page := (await self._transport("list_objects_v2", folder)).get("Contents"):
                keys = (self._bucket | {"Key": each["Key"]} for each in page)
                await asyncio.gather(*(self._transport("delete_object", key) for key in keys))
                erased += len(page)
        return erased

    def _note_in_memory(self, data: bytes) -> None:
        """Ended turns hold their files in reference cycles, and the collector ignores sizes."""
        self._uncollected += len(data)
        if self._uncollected > _MOST_UNCOLLECTED_BYTES:
            self._uncollected = 0
            gc.collect()


def _folder(conversation: str) -> str:
    """Hashed, because S3's own logs and metrics show keys."""
    return f"{hashlib.sha256(conversation.encode()).hexdigest()[:32]}/"
