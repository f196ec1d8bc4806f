"""Requests that DynamoDB refuses, and that moto would take."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

Request = Mapping[str, Any]

_KEY_BYTES = {"pk": 2048, "sk": 1024}
_BATCH_WRITES = 25
_EXPRESSION_BYTES = 4096
_NESTING = 32
_DIGITS = 38
_EXPONENTS = range(-130, 126)


def objections(request: Request) -> Iterator[str]:
    """What is wrong with one request, or with any part of a batch or transaction."""
    for key in ("Key", "ExclusiveStartKey"):
        for name, value in request.get(key, {}).items():
            if len(value.get("S", "").encode()) > _KEY_BYTES.get(name, 0):
                yield f"{name} is no key, or is over the size limit"
    for values in ("Item", "ExpressionAttributeValues"):
        for name, value in request.get(values, {}).items():
            if not name:
                yield "an attribute's name is empty"
            yield from _in_value(value, 1)
    yield from _in_expressions(request)
    for writes in request.get("RequestItems", {}).values():
        if isinstance(writes, list):
            yield from _in_batch([part for write in writes for part in write.values()])
    for action in request.get("TransactItems", ()):
        for part in action.values():
            yield from objections(part)


def _in_batch(writes: list[Request]) -> Iterator[str]:
    if not 1 <= len(writes) <= _BATCH_WRITES:
        yield f"a batch must have 1 to {_BATCH_WRITES} writes"
    items = [write.get("Item") or write["Key"] for write in writes]
    if len({str([item.get(name) for name in _KEY_BYTES]) for item in items}) < len(items):
        yield "a batch names one item twice"
    for write in writes:
        yield from objections(write)


def _in_value(value: Request, depth: int) -> Iterator[str]:
    [(kind, content)] = value.items()
    if depth > _NESTING:
        yield f"a value is nested over {_NESTING} levels deep"
    elif kind in ("L", "M"):
        for inner in content if kind == "L" else content.values():
            yield from _in_value(inner, depth + 1)
    elif kind in ("SS", "BS", "NS") and not 0 < len(content) == len(set(content)):
        yield "a set is empty, or has duplicates"
    elif kind in ("N", "NS"):
        for number in map(Decimal, [content] if kind == "N" else content):
            digits = "".join(map(str, number.as_tuple().digits)).strip("0")
            if number and (len(digits) > _DIGITS or number.adjusted() not in _EXPONENTS):
                yield f"a number has over {_DIGITS} digits, or is out of range"


def _in_expressions(request: Request) -> Iterator[str]:
    expressions = [text for name, text in request.items() if name.endswith("Expression")]
    if any(len(text.encode()) > _EXPRESSION_BYTES for text in expressions):
        yield f"an expression is over {_EXPRESSION_BYTES} bytes"
    text = " ".join(expressions)
    values = request.get("ExpressionAttributeValues", {})
    given = {*values, *request.get("ExpressionAttributeNames", ())}
    if odd := given ^ set(re.findall(r"[:#]\w+", text)):
        yield f"unused in expressions, or not defined: {', '.join(sorted(odd))}"
        return
    for bounds in re.findall(r"(?i)BETWEEN\s+(:\w+)\s+AND\s+(:\w+)", text):
        low, high = (_in_order(values[name]) for name in bounds)
        if type(low) is not type(high) or low > high:
            yield "BETWEEN needs bounds of one type, with the lower one first"
    filtered = re.findall(r"(?<![:.\w])#?\w+", request.get("FilterExpression", ""))
    names = {request.get("ExpressionAttributeNames", {}).get(name, name) for name in filtered}
    if "KeyConditionExpression" in request and names & _KEY_BYTES.keys():
        yield "a query's filter names a key attribute"


def _in_order(value: Request) -> Any:
    [(kind, content)] = value.items()
    return Decimal(content) if kind == "N" else content
