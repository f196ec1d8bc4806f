from botocore.exceptions import ClientError

from driplet.local.aws import create_table
from tests.quick_moto import call_directly
from tests.world import RESOURCES, dynamodb

KEY = {"pk": {"S": "a"}, "sk": {"S": "b"}}
BLOB = {"B": b"\x00\xff"}
ITEM = KEY | {"body": BLOB, "parts": {"L": [BLOB, {"M": {"n": {"N": "1"}}}]}, "z": {"BS": [b"a"]}}
ONE = {"ExpressionAttributeValues": {":one": {"N": "1"}}}
ADD = {"Key": KEY, "UpdateExpression": "ADD turns :one", "ReturnValues": "ALL_NEW", **ONE}
IF_NEW = {
    "ConditionExpression": "attribute_not_exists(pk)",
    "ReturnValuesOnConditionCheckFailure": "ALL_OLD",
}
CALLS = [
    ("get_item", {"Key": KEY}),
    *[("put_item", {"Item": ITEM, **IF_NEW})] * 2,
    *[("update_item", ADD)] * 2,
    ("update_item", ADD | IF_NEW),
    ("update_item", ADD | {"UpdateExpression": "SET turns = :one ADD turns :one"}),
    ("update_item", ADD | {"UpdateExpression": "SET size = :one"}),
    ("put_item", {"Item": KEY | {"empty": {"SS": []}}}),
    ("get_item", {"Key": KEY}),
    (
        "query",
        {"KeyConditionExpression": "pk = :a", "ExpressionAttributeValues": {":a": KEY["pk"]}},
    ),
]


def outcome(call, operation, params):
    try:
        answer = call(operation, params)
    except ClientError as error:
        answer = error.response
    return {name: answer.get(name) for name in ("Item", "Items", "Attributes", "Error")}


def test_a_direct_call_gives_what_boto3_gives():
    ways = {"direct": call_directly, "wire": lambda name, p: getattr(dynamodb(), name)(**p)}
    for table in ways:
        create_table(dynamodb(), RESOURCES, table)
    for operation, params in CALLS:
        direct, wire = (outcome(w, operation, params | {"TableName": t}) for t, w in ways.items())
        assert direct == wire
    assert direct["Items"] == [ITEM | {"turns": {"N": "2"}}]
