"""How what waits in the inbox is stored."""

from driplet.chat.incoming import Address, FinalText, Message, Moved, Rewrite, Undelivered
from driplet.store.shapes import fields_of, many, one_of, variant

_ADDRESS = fields_of(Address, "channel conversation chat in_group route")

EVENT = one_of(
    {
        "message": variant(
            Message,
            "channel id conversation chat sender text sender_name kind command argument in_group"
            " sent_at quoted mergeable route locale",
            photos=many(),
        ),
        "undelivered": variant(
            Undelivered, "id message_id cause retry_after by_user surely_ours", address=_ADDRESS
        ),
        "moved": variant(Moved, "id old_conversation", address=_ADDRESS),
        "rewrite": variant(
            Rewrite,
            "id",
            address=_ADDRESS,
            texts=many(fields_of(FinalText, "message_id document sent_with verbatim")),
            again_after=many(),
        ),
    }
)
