"""How WhatsApp reads what is not text: buttons, lists and uploads."""

from .meta import MetaSimulator
from .pictures import read_picture
from .records import Attachment, Choice, Json

_OFFICE = "application/vnd.openxmlformats-officedocument"
_MEGABYTES = {
    **dict.fromkeys(("image/jpeg", "image/png"), 5),
    "image/webp": 0.5,
    **{f"audio/{name}": 16 for name in ("aac", "amr", "mp4", "mpeg", "ogg", "opus")},
    **dict.fromkeys(("video/mp4", "video/3gpp"), 16),
    **dict.fromkeys(("text/plain", "application/pdf", "application/msword"), 100),
    **dict.fromkeys(("application/vnd.ms-excel", "application/vnd.ms-powerpoint"), 100),
    f"{_OFFICE}.wordprocessingml.document": 100,
    f"{_OFFICE}.presentationml.presentation": 100,
    f"{_OFFICE}.spreadsheetml.sheet": 100,
}


def check_upload(sim: MetaSimulator, file: Attachment) -> None:
    if file.media_type not in _MEGABYTES:
        raise sim.error(400, 100, "Param file must be a file with one of the following types")
    if len(file.data) > _MEGABYTES[file.media_type] * 2**20:
        raise sim.error(400, 100, "File Too Large")
    picture = read_picture(file.data)
    if file.media_type.startswith("image/") and file.media_type != (picture and picture.media_type):
        raise sim.error(400, 131053, "Media upload error")


def is_fit_image(data: bytes) -> bool:
    picture = read_picture(data)
    return bool(picture and picture.is_rgb and picture.media_type != "image/webp")


def read_choices(sim: MetaSimulator, interactive: Json) -> list[Choice]:
    action = sim.need(interactive, "action", dict)
    match interactive.get("type"):
        case "button":
            buttons = sim.need(action, "buttons", list)
            replies = [button.get("reply") for button in buttons if button.get("type") == "reply"]
            choices = [
                Choice(sim.bounded(r, "title", 20), sim.bounded(r, "id", 256)) for r in replies
            ]
            if not 1 <= len(buttons) == len({choice.label for choice in choices}) <= 3:
                raise sim.error(400, 131009, "Give 1 to 3 buttons, with no duplicate title")
        case "list":
            sim.bounded(action, "button", 20)
            sections = sim.need(action, "sections", list)
            rows = [row for section in sections for row in sim.need(section, "rows", list)]
            choices = [Choice(sim.bounded(r, "title", 24), sim.bounded(r, "id", 200)) for r in rows]
            if not 1 <= len(rows) <= 10:
                raise sim.error(400, 131009, "Total row count exceed max allowed count: 10")
        case "cta_url" | "flow" | "location_request_message":
            return []
        case _:
            raise sim.invalid("interactive[type]")
    if len({choice.data for choice in choices}) < len(choices):
        raise sim.error(400, 131009, "Duplicate button id")
    return choices
