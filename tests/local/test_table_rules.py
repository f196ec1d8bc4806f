"""The table of the tests and of `driplet dev` is no more lenient than DynamoDB."""

import secrets
from functools import reduce

import pytest
from botocore.exceptions import ClientError

from driplet.local.aws import create_table
from tests.world import RESOURCES, dynamodb

KEY = {"pk": {"S": "a"}, "sk": {"S": "b"}}


def put(**attributes):
    return "put_item", {"Item": KEY | attributes}


def update(expression, **values):
    named = {f":{name}": value for name, value in values.items()}
    given = {"ExpressionAttributeValues": named} if values else {}
    return "update_item", {"Key": KEY, "UpdateExpression": expression, **given}


def between(low, high, **more):
    return "query", {
        "KeyConditionExpression": "pk = :pk AND sk BETWEEN :low AND :high",
        "ExpressionAttributeValues": {":pk": {"S": "a"}, ":low": {"S": low}, ":high": {"S": high}},
        **more,
    }


def batch(*names, deleted=()):
    writes = [{"PutRequest": {"Item": KEY | {"sk": {"S": str(name)}}}} for name in names]
    writes += [{"DeleteRequest": {"Key": KEY | {"sk": {"S": name}}}} for name in deleted]
    return "batch_write_item", {"writes": writes}


def nested(levels):
    return reduce(lambda inner, _: {"L": [inner]}, range(levels - 1), {"S": "x"})


def conditional(condition):
    values = {"ExpressionAttributeValues": {":v": {"S": "x"}}}
    return "put_item", {"Item": KEY, "ConditionExpression": condition, **values}


def get(length):
    return "get_item", {"Key": KEY | {"pk": {"S": "é" * length}}}


def added(length):
    return update("ADD members :new", new={"SS": ["x" * length]})


# What DynamoDB takes, then the nearest that it refuses.
PAIRS = {
    "empty set": (put(a={"BS": [b"x"]}), put(a={"BS": []})),
    "set with duplicates": (put(a={"SS": ["x", "y"]}), put(a={"SS": ["x", "x"]})),
    "precision": (put(a={"N": "1" * 38 + "00"}), put(a={"N": "1" * 39})),
    "magnitude": (put(a={"N": "9e125"}), put(a={"N": "1e126"})),
    "nesting": (put(a=nested(32)), put(a=nested(33))),
    "empty name": (put(a={"S": ""}), put(**{"": {"S": "x"}})),
    "item size": (put(a={"S": "x" * 400_000}), put(a={"S": "x" * 409_600})),
    "growing set": (added(300_000), added(200_000)),
    "key size": (get(1024), get(1025)),
    "batch size": (batch(*range(25)), batch(*range(26))),
    "empty batch": (batch(1), batch()),
    "one item twice": (batch(1, deleted="2"), batch(1, deleted="1")),
    "reversed range": (between("a", "a"), between("b", "a")),
    "filtered key": (
        between("a", "b", FilterExpression="skill = :pk"),
        between("a", "b", FilterExpression="sk = :pk"),
    ),
    "unused value": (conditional("a <> :v"), conditional("attribute_exists(pk)")),
    "long expression": (update("REMOVE " + "a" * 250), update("REMOVE a" + " " * 4096)),
    "overlapping paths": (
        update("SET a = :v REMOVE b", v={"S": "x"}),
        update("SET a = :v REMOVE a", v={"S": "x"}),
    ),
    "reserved word": (update("REMOVE stage"), update("REMOVE state")),
}


@pytest.mark.parametrize("name", PAIRS)
def test_each_limit_is_where_dynamodb_has_it(name):
    table = f"test-{secrets.token_hex(6)}"
    create_table(dynamodb(), RESOURCES, table)

    def call(operation, request):
        if "writes" in request:
            return dynamodb().batch_write_item(RequestItems={table: request["writes"]})
        return getattr(dynamodb(), operation)(TableName=table, **request)

    taken, refused = PAIRS[name]
    call(*taken)
    before = dynamodb().scan(TableName=table)["Items"]
    with pytest.raises(ClientError, match="ValidationException"):
        call(*refused)
    assert dynamodb().scan(TableName=table)["Items"] == before
