"""A stand-in for OpenAI's transcriptions. It hears the text that follows a recording's "OggS"."""

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

_EXTENSIONS = ("flac", "mp3", "mp4", "mpeg", "mpga", "m4a", "ogg", "wav", "webm")
_MAX_BYTES = 25 * 2**20


async def transcribe(request: Request) -> Response:
    async with request.form() as form:
        file = form.get("file")
        if not (form.get("model") and isinstance(file, UploadFile)):
            return _refuse("you must provide a model and a file")
        if (file.filename or "").rpartition(".")[2] not in _EXTENSIONS:
            return _refuse("Unsupported file format")
        audio = await file.read()
    if len(audio) > _MAX_BYTES:
        return _refuse("Maximum content size limit exceeded", 413)
    words = audio.removeprefix(b"OggS").decode(errors="replace")
    return JSONResponse({"text": words if words.isprintable() else "(The demo model cannot hear.)"})


def _refuse(message: str, status: int = 400) -> Response:
    return JSONResponse({"error": {"message": message, "type": "invalid_request_error"}}, status)
