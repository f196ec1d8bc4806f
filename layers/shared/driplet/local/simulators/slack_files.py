"""Sending a file on Slack: ask for a link, upload to it, and have the file shared."""

import asyncio
from dataclasses import dataclass, field, replace

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from .bodies import proxy_error
from .chat import Call, fresh_id
from .records import Attachment, Json, Message
from .slack_chat import SlackChat
from .slack_messages import SlackMessages
from .slack_text import failure, read_text
from .uploads import media_type_of

UPLOAD_PATH = "/upload/v1/{file}"
_MAX_BYTES = 10**9


@dataclass
class _File:
    name: str
    length: int
    data: bytes | None = None
    completed: bool = False
    shares: Json = field(default_factory=dict)


@dataclass(eq=False)
class SlackFiles(SlackMessages):
    # Slack answers first and shares the file once it has scanned it, so later posts can overtake.
    share_delay: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._files: dict[str, _File] = {}

    def begin_upload(self, call: Call) -> Json:
        self.need_scope("files:write")
        self.admit(call)
        name, length = (self.need(call.payload, key, str) for key in ("filename", "length"))
        if not (name and length.isdecimal() and int(length)):
            raise failure("invalid_arguments")
        if int(length) > _MAX_BYTES:
            raise failure("file_upload_size_restricted")
        self.spend(call, self.method_meter(call))
        self._files[file_id := f"F{fresh_id()}"] = _File(name, int(length))
        return {
            "file_id": file_id,
            "upload_url": self.uploads.url + UPLOAD_PATH.format(file=file_id),
        }

    async def receive_upload(self, request: Request, call: Call) -> Response:
        """The bytes come bare, or as a multipart form's file."""
        call.method = "upload"
        self.admit(call)
        parts = [part.data for part in call.payload.values() if isinstance(part, Attachment)]
        data = parts[0] if parts else await request.body()
        if not (file := self._files.get(request.path_params["file"])) or file.completed:
            raise proxy_error(404)
        if len(data) != file.length:
            raise proxy_error(400)
        file.data = data
        return PlainTextResponse(f"OK - {len(data)}")

    def complete_upload(self, call: Call) -> Json:
        chat = self.chat_of(call, "channel_id", "files:write")
        self.admit(call, chat, "send")
        named = self.need(call.payload, "files", list)
        if not named or not all(isinstance(each, dict) for each in named):
            raise failure("invalid_arguments")
        files = [self._file(each.get("id")) for each in named]
        if any(file.data is None or file.completed for file in files):
            raise failure("file_not_found")
        comment = read_text({"text": call.payload.get("initial_comment")}, mrkdwn=True)
        message = replace(comment, reply_to=self.thread_of(call, chat))
        self.spend(call, self.method_meter(call), self.channel_meter(chat))
        for file in files:
            file.completed, media_type = True, media_type_of(file.name)
            is_picture = media_type in ("image/jpeg", "image/png", "image/gif")
            message.attachments.append(
                Attachment(file.name, file.data or b"", media_type, is_picture)
            )
        self._in_background(self._share(call, chat, message, files))
        return {"files": [{"id": each["id"]} for each in named]}

    def describe_file(self, call: Call) -> Json:
        self.need_scope("files:read")
        self.admit(call)
        file = self._file(file_id := call.payload.get("file"))
        self.spend(call, self.method_meter(call))
        return {"file": {"id": file_id, "name": file.name, "shares": file.shares}}

    def _file(self, file_id: object) -> _File:
        if not (file := self._files.get(str(file_id))):
            raise failure("file_not_found")
        return file

    async def _share(self, call: Call, chat: SlackChat, post: Message, files: list[_File]) -> None:
        await asyncio.sleep(self.share_delay)
        chat.post(call, post, ts := self.new_ts())
        for file in files:
            file.shares = {"public" if chat.group else "private": {chat.id: [{"ts": ts}]}}
