"""How each conversation can be reached when the bot speaks first."""

from contextlib import suppress

from driplet.chat.incoming import Contact
from driplet.chat.outreach_checks import LONGEST_DELAY
from driplet.store.event_shapes import CONTACT
from driplet.store.inbox import MESSAGE_LIFETIME, head_key
from driplet.store.table import ConditionFailed, Item, Table, pack, unpack

_CONTACT = "contact"


class Contacts:
    def __init__(self, table: Table) -> None:
        self._table = table

    def item(self, contact: Contact, retention: float) -> Item:
        """It outlasts any timer, however briefly the transcript is kept."""
        lifetime = max(retention, LONGEST_DELAY + MESSAGE_LIFETIME)
        key = contact.address.conversation, _CONTACT
        return self._table.item(key, lifetime, body=pack(CONTACT.write(contact)))

    async def find(self, conversation: str) -> Contact | None:
        item = await self._table.get((conversation, _CONTACT))
        return CONTACT.read(unpack(item["body"])) if item else None

    async def count_send(self, conversation: str, most_per_minute: int) -> bool:
        """False once this minute has had that many."""
        key = conversation, f"sends#{int(self._table.clock() // 60)}"
        below = "attribute_not_exists(sends) OR sends < :most"
        with suppress(ConditionFailed):
            await self._table.update(
                key, 120, {}, "ADD sends :one", below, read_back=False, one=1, most=most_per_minute
            )
            return True
        return False

    async def exists(self, conversation: str) -> bool:
        """Also during its first turn, which stores the contact before any later turn begins."""
        # In this order, since that turn may end between the two reads.
        if "inbox" in await self._table.get(head_key(conversation), only="inbox"):
            return True
        return bool(await self._table.get((conversation, _CONTACT), only="inbox"))
