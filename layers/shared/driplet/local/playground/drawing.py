"""A simulator's messages and calls, as the page and the terminal take them."""

from typing import Any

from driplet.local.simulators import Call, Message

Json = dict[str, Any]

_ROLES = {"bot": "bot", "Staff": "staff"}


def drawn_message(message: Message) -> Json:
    files = [
        {"name": file.name, "size": len(file.data), "type": file.media_type}
        | {"is_picture": file.is_picture}
        for file in message.attachments
    ]
    return {
        "id": str(message.id),
        "role": _ROLES.get(message.sender, "user"),
        "runs": message.runs,
        "time": message.time,
        "edited": message.edited,
        "can_stop": message.stop_data is not None,
        "files": files,
        "buttons": [choice.label for choice in message.choices],
        "menu": _menu_label(message.buttons) if message.choices else None,
        "tasks": [{"title": task.title, "state": task.state} for task in message.tasks],
    }


def _menu_label(buttons: Any) -> str | None:
    """WhatsApp keeps a list's rows behind one button."""
    is_list = isinstance(buttons, dict) and buttons.get("type") == "list"
    return buttons["action"]["button"] if is_list else None


def drawn_call(call: Call) -> Json:
    return {
        "at": call.time,
        "kind": call.kind,
        "method": call.method,
        "status": call.status,
        "rate_limited": call.rate_limited,
        "refused": not call.took_effect,
    }
