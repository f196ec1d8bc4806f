"""Users' files, on the platforms whose webhooks carry a link to them."""

import mimetypes
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from .records import Refusal

PATH = "/uploads/{upload:int}/{name}"


def media_type_of(name: str) -> str:
    return mimetypes.guess_type(name)[0] or "application/octet-stream"


class Uploads:
    def __init__(self) -> None:
        # Where the simulator is served.
        self.url = "https://cdn.invalid"
        self._files: list[bytes] = []

    def add(self, data: bytes, name: str) -> str:
        """Returns its link."""
        self._files.append(data)
        return f"{self.url}/uploads/{len(self._files) - 1}/{quote(name, safe='')}?signed=1"

    def serve(self, request: Request) -> Response:
        number, name = request.path_params["upload"], request.path_params["name"]
        if number >= len(self._files) or "signed" not in request.query_params:
            raise Refusal(404, "This content is no longer available.")
        headers = {"content-disposition": "attachment"}
        return Response(self._files[number], headers=headers, media_type=media_type_of(name))
