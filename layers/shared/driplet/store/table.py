"""The one table: calls off the event loop, plain values in and out, versions and expiry."""

import asyncio
import json
import zlib
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from boto3.dynamodb.types import TypeDeserializer, TypeSerializer
from botocore.exceptions import ClientError, ConnectionError, HTTPClientError, IncompleteReadError

from driplet.delivery.budget import Clock, StoreUnavailable

FORMAT_VERSION = 2
DAY = 86_400

Item = dict[str, Any]
Key = tuple[str, str]
# Makes one AWS call: the operation's boto3 name and its parameters.
Transport = Callable[[str, Mapping[str, Any]], Awaitable[Mapping[str, Any]]]

_BUSY_CODES = (
    "ProvisionedThroughputExceededException",
    "ThrottlingException",
    "RequestLimitExceeded",
)
_BATCH_WRITE_SIZE = 25
_LARGEST_PAGE = 2000
_PART_BYTES = 190_000
_encode = TypeSerializer().serialize
_decode = TypeDeserializer().deserialize


class ConditionFailed(Exception):
    def __init__(self, item: Item) -> None:
        super().__init__("the item was not as expected")
        # As it stands; empty if there is none.
        self.item = item


class NewerFormat(ValueError):
    """A newer Driplet than this one wrote the item."""


def threaded(client: Any) -> Transport:
    """Calls a boto3 client off the event loop, with a thread for each of its connections."""
    threads = ThreadPoolExecutor(client.meta.config.max_pool_connections)

    def call(operation: str, params: Mapping[str, Any]) -> Awaitable[Mapping[str, Any]]:
        method = partial(getattr(client, operation), **params)
        return asyncio.get_running_loop().run_in_executor(threads, method)

    return call


def pack(value: Any) -> bytes:
    """Compressed, because DynamoDB bills by the kilobyte."""
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode())


def unpack(blob: Any) -> Any:
    return json.loads(zlib.decompress(bytes(blob)))


def in_parts(blob: bytes) -> list[bytes]:
    """Each fits an item, with room to spare."""
    return [blob[start : start + _PART_BYTES] for start in range(0, len(blob), _PART_BYTES)]


def millis(seconds: float) -> int:
    return round(seconds * 1000)


def seconds(millis: Any) -> float:
    return int(millis) / 1000


class Table:
    """Every method raises `StoreUnavailable` if trying again later may help."""

    def __init__(self, name: str, transport: Transport, clock: Clock) -> None:
        self.name = name
        self.clock = clock
        self._transport = transport

    def item(self, key: Key, lifetime: float, **attributes: Any) -> Item:
        return {"pk": key[0], "sk": key[1], **self._upkeep(lifetime), **attributes}

    async def get(self, key: Key, only: str = "") -> Item:
        """The item, or an empty one if it is absent or has expired. `only` names an attribute."""
        part = {"ProjectionExpression": f"pk, sk, v, expires, {only}"} if only else {}
        answer = await self._call("get_item", Key=_wire_key(key), ConsistentRead=True, **part)
        item = _from_wire(answer.get("Item", {}))
        return item if self.is_current(item) else {}

    async def put(self, item: Item, condition: str = "", **values: Any) -> None:
        await self._call("put_item", Item=_to_wire(item), **_expression(condition, values))

    async def update(
        self,
        key: Key,
        lifetime: float,
        assign: Mapping[str, Any] = {},
        actions: str = "",
        condition: str = "",
        *,
        read_back: bool = True,
        **values: Any,
    ) -> Item:
        """Set `assign`, apply the ADD, DELETE and REMOVE `actions`, and return the new item."""
        assign = {**self._upkeep(lifetime), **assign}
        sets = ", ".join(f"{name} = :new_{name}" for name in assign)
        values.update({f"new_{name}": value for name, value in assign.items()})
        answer = await self._call(
            "update_item",
            Key=_wire_key(key),
            UpdateExpression=f"SET {sets} {actions}",
            ReturnValues="ALL_NEW" if read_back else "NONE",
            **_expression(condition, values),
        )
        return _from_wire(answer.get("Attributes", {}))

    async def query(
        self,
        partition: str,
        first: str = " ",
        last: str = "~",
        *,
        newest_first: bool = False,
        page_size: int = 100,
        expired_too: bool = False,
    ) -> AsyncIterator[Item]:
        """The partition's items whose sort keys are from `first` to `last`."""
        resume: dict[str, Any] = {}
        while True:
            answer = await self._call(
                "query",
                KeyConditionExpression="pk = :pk AND sk BETWEEN :first AND :last",
                ScanIndexForward=not newest_first,
                ConsistentRead=True,
                Limit=page_size,
                **_expression("", {"pk": partition, "first": first, "last": last}),
                **resume,
            )
            for item in map(_from_wire, answer["Items"]):
                if expired_too or self.is_current(item):
                    yield item
            if "LastEvaluatedKey" not in answer:
                return
            resume = {"ExclusiveStartKey": answer["LastEvaluatedKey"]}
            page_size = min(4 * page_size, _LARGEST_PAGE)  # The reader evidently wants many.

    async def put_all(self, items: Iterable[Item], *, delete: Iterable[Item] = ()) -> None:
        keys = [_wire_key((item["pk"], item["sk"])) for item in delete]
        puts: list[Item] = [{"PutRequest": {"Item": _to_wire(item)}} for item in items]
        await self._write_all(puts + [{"DeleteRequest": {"Key": key}} for key in keys])

    async def delete_all(self, items: Iterable[Item]) -> None:
        await self.put_all((), delete=items)

    def is_current(self, item: Item) -> bool:
        """DynamoDB may keep an expired item readable for days."""
        return bool(item.get("expires", 0) > self.clock())

    def _upkeep(self, lifetime: float) -> Item:
        return {"v": FORMAT_VERSION, "expires": int(self.clock() + lifetime)}

    async def _write_all(self, requests: Sequence[Item]) -> None:
        for start in range(0, len(requests), _BATCH_WRITE_SIZE):
            batch = {self.name: requests[start : start + _BATCH_WRITE_SIZE]}
            while batch:  # Each call writes at least one item, or raises.
                answer = await self._call("batch_write_item", RequestItems=batch)
                batch = answer.get("UnprocessedItems", {})

    async def _call(self, operation: str, **params: Any) -> Mapping[str, Any]:
        if "RequestItems" not in params:
            params["TableName"] = self.name
        with aws_errors():
            return await self._transport(operation, params)


@contextmanager
def aws_errors() -> Iterator[None]:
    """Tells a failed condition, and an outage that will pass, from other errors."""
    try:
        yield
    except (ConnectionError, HTTPClientError, IncompleteReadError) as error:
        raise StoreUnavailable(type(error).__name__) from None
    except ClientError as error:
        code = error.response["Error"]["Code"]
        if code == "ConditionalCheckFailedException":
            raise ConditionFailed(_from_wire(error.response.get("Item", {}))) from None
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
        if code in _BUSY_CODES or status >= 500:
            raise StoreUnavailable(code) from None
        raise


def _expression(condition: str, values: Mapping[str, Any]) -> dict[str, Any]:
    params: dict[str, Any] = {}
    if values:
        params["ExpressionAttributeValues"] = {f":{k}": _encode(v) for k, v in values.items()}
    if condition:
        params |= {
            "ConditionExpression": condition,
            "ReturnValuesOnConditionCheckFailure": "ALL_OLD",
        }
    return params


def _wire_key(key: Key) -> Item:
    return _to_wire({"pk": key[0], "sk": key[1]})


def _to_wire(item: Item) -> Item:
    return {name: _encode(value) for name, value in item.items()}


def _from_wire(wire: Mapping[str, Any]) -> Item:
    item = {name: _decode(value) for name, value in wire.items()}
    if item.get("v", 0) > FORMAT_VERSION:
        raise NewerFormat(f"an item has format {item['v']}, from a newer Driplet than this one")
    return item
