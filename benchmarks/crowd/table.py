"""A DynamoDB table in a dict, many times quicker than moto, which counts the load on each key.

It knows only the requests that `driplet.store.table` makes, and raises on any other.
"""

import math
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from botocore.exceptions import ClientError

from benchmarks.cost import Wire, item_bytes

_COMPARISONS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class MemoryTable:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.failed_writes = 0
        # Capacity units, by partition key and second. A write that fails is charged too.
        self.write_units = Counter[tuple[str, int]]()
        self.read_units = Counter[tuple[str, int]]()
        self._clock = clock
        self._partitions: defaultdict[str, dict[str, Wire]] = defaultdict(dict)

    def get_item(self, Key: Wire, ProjectionExpression: str = "", **_: Any) -> Wire:
        item = self._stored(Key)
        self._charge(self.read_units, Key["pk"]["S"], item_bytes(item) / 4096)
        if wanted := re.findall(r"\w+", ProjectionExpression):
            item = {name: item[name] for name in wanted if name in item}
        return {"Item": item} if item else {}

    def put_item(self, Item: Wire, **request: Any) -> Wire:
        self._write(Item, lambda old: Item, request)
        return {}

    def update_item(self, Key: Wire, UpdateExpression: str, **request: Any) -> Wire:
        values = request["ExpressionAttributeValues"]
        new = self._write(
            Key, lambda old: _updated({**old, **Key}, UpdateExpression, values), request
        )
        return {"Attributes": new} if request["ReturnValues"] == "ALL_NEW" else {}

    def batch_write_item(self, RequestItems: Wire) -> Wire:
        [requests] = RequestItems.values()
        for request in requests:
            if "PutRequest" in request:
                self.put_item(**request["PutRequest"])
            else:
                self._write(request["DeleteRequest"]["Key"], lambda old: {}, {})
        return {"UnprocessedItems": {}}

    def query(self, ScanIndexForward: bool, Limit: int, **request: Any) -> Wire:
        values = request["ExpressionAttributeValues"]
        pk, first, last = (values[name]["S"] for name in (":pk", ":first", ":last"))
        stored = self._partitions[pk]
        keys = sorted((sk for sk in stored if first <= sk <= last), reverse=not ScanIndexForward)
        if after := request.get("ExclusiveStartKey"):
            follows = operator.gt if ScanIndexForward else operator.lt
            keys = [sk for sk in keys if follows(sk, after["sk"]["S"])]
        items = [stored[sk] for sk in keys[:Limit]]
        self._charge(self.read_units, pk, sum(map(item_bytes, items)) / 4096)
        if len(keys) <= Limit:
            return {"Items": items}
        return {"Items": items, "LastEvaluatedKey": {k: items[-1][k] for k in ("pk", "sk")}}

    def _stored(self, key: Wire) -> Wire:
        return self._partitions[key["pk"]["S"]].get(key["sk"]["S"], {})

    def _write(self, key: Wire, change: Callable[[Wire], Wire], request: Wire) -> Wire:
        old, pk, sk = self._stored(key), key["pk"]["S"], key["sk"]["S"]
        condition = request.get("ConditionExpression")
        if condition and not _Condition(condition, old, request).holds():
            self.failed_writes += 1
            self._charge(self.write_units, pk, item_bytes(old) / 1024)
            refusal: Any = {"Error": {"Code": "ConditionalCheckFailedException"}}
            raise ClientError(refusal | ({"Item": old} if old else {}), "Write")
        if new := change(old):
            self._partitions[pk][sk] = new
        else:
            self._partitions[pk].pop(sk, None)
        self._charge(self.write_units, pk, max(item_bytes(old), item_bytes(new)) / 1024)
        return new

    def _charge(self, units: Counter[tuple[str, int]], pk: str, amount: float) -> None:
        units[pk, int(self._clock())] += max(1, math.ceil(amount))


def _updated(item: dict[str, Any], expression: str, values: Wire) -> Wire:
    for action, operands in _actions(expression):
        name, value = operands[0], values.get(operands[-1], {})
        kind = next(iter(value), "")
        had = item.get(name, {}).get(kind)
        match action, kind:
            case "SET", _ if value and len(operands) == 3:
                item[name] = value
            case "REMOVE", _:
                item.pop(name, None)
            case "ADD", "N":
                item[name] = {"N": str(Decimal(had or 0) + Decimal(value["N"]))}
            case "ADD", "SS":
                item[name] = {"SS": sorted({*(had or ()), *value["SS"]})}
            case "DELETE", "SS":
                item[name] = {"SS": sorted(set(had or ()) - set(value["SS"]))}
                if not item[name]["SS"]:
                    del item[name]
            case _:
                raise NotImplementedError(expression)
    return item


def _actions(expression: str) -> Iterator[tuple[str, list[str]]]:
    _, *parts = re.split(r"\b(SET|ADD|DELETE|REMOVE) ", expression)
    for action, clauses in zip(parts[::2], parts[1::2], strict=True):
        for clause in clauses.split(","):
            yield action, clause.split()


class _Condition:
    """Evaluates as it parses. NOT binds tighter than AND, and AND than OR."""

    def __init__(self, expression: str, item: Wire, request: Wire) -> None:
        self._tokens = ["", *reversed(re.findall(r"[:\w]+|[<>=]+|[()]", expression))]
        self._values: Mapping[str, Wire] = {**item, **request.get("ExpressionAttributeValues", {})}

    def holds(self) -> bool:
        results = [self._all()]
        while self._takes("OR"):
            results.append(self._all())
        return any(results)

    def _all(self) -> bool:
        results = [self._one()]
        while self._takes("AND"):
            results.append(self._one())
        return all(results)

    def _one(self) -> bool:
        match token := self._tokens.pop():
            case "NOT":
                return not self._one()
            case "(":
                return self.holds() & self._takes(")")
            case "attribute_exists" | "attribute_not_exists":
                return (self._arguments() == [None]) == (token == "attribute_not_exists")
            case "contains":
                whole, member = self._arguments()
                return whole is not None and member in whole
            case "size":
                [whole] = self._arguments()
                left = None if whole is None else len(whole)
            case _:
                left = self._value(token)
        compare, right = _COMPARISONS[self._tokens.pop()], self._value(self._tokens.pop())
        return compare is operator.ne if None in (left, right) else bool(compare(left, right))

    def _arguments(self) -> list[Any]:
        _, *names = iter(self._tokens.pop, ")")
        return [self._value(name) for name in names]

    def _takes(self, token: str) -> bool:
        return self._tokens[-1] == token and bool(self._tokens.pop())

    def _value(self, name: str) -> Any:
        return _plain(self._values[name]) if name in self._values else None


def _plain(value: Wire) -> Any:
    [(kind, content)] = value.items()
    if kind == "L":
        return [_plain(member) for member in content]
    return Decimal(content) if kind == "N" else content
