"""moto's DynamoDB without HTTP, which with moto's repeated parsing took most of the tests' time.

moto still validates and evaluates every call. test_quick_moto.py compares the two ways in.
"""

import base64
import json
import threading
from collections import deque
from functools import cache

import moto.core.responses
from botocore.exceptions import ClientError
from moto.core.exceptions import JsonRESTError
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.dynamodb.comparisons import ConditionExpressionParser
from moto.dynamodb.models.utilities import dynamo_json_dump
from moto.dynamodb.parsing.ast_nodes import (
    DepthFirstTraverser,
    Expression,
    Node,
    UpdateExpressionFunction,
)
from moto.dynamodb.parsing.expressions import UpdateExpressionParser
from moto.dynamodb.parsing.validators import (
    ActionCountValidator,
    OverlappingPathsValidator,
    Validator,
)
from moto.dynamodb.responses import DynamoHandler

from driplet.local.aws import REGION, objection


def call_directly(operation, params):
    """As a boto3 client's method of that name."""
    handler = DynamoHandler()
    handler.current_account, handler.region = DEFAULT_ACCOUNT_ID, REGION
    handler.body = handler.params = json.loads(dynamo_json_dump(params))
    if cause := objection(handler, handler.body):
        raise _error(operation, {"__type": "ValidationException", "message": cause})
    try:
        answer = getattr(handler, operation)().result
    except JsonRESTError as error:
        raise _error(operation, json.loads(error.description, object_hook=_with_bytes)) from None
    return json.loads(dynamo_json_dump(answer), object_hook=_with_bytes)


def _error(operation, body):
    error = {"Code": body.pop("__type").rpartition("#")[2], "Message": body.pop("message")}
    return ClientError({"Error": error, **body}, operation)


def _with_bytes(value):
    if "B" in value:
        return {"B": base64.b64decode(value["B"])}
    if "BS" in value:
        return {"BS": [base64.b64decode(text) for text in value["BS"]]}
    return value


_lex = ConditionExpressionParser._lex_condition_expression
_parse = ConditionExpressionParser.parse
_is = cache(issubclass)
_last = threading.local()


@cache
def _tokens(condition):
    return tuple(_lex(ConditionExpressionParser(condition, None, None)))


def _parse_once(parser):
    """moto parses each write's condition to check it, and again to evaluate it."""
    last = getattr(_last, "parser", None)
    given = ("condition_expression", "expression_attribute_names", "expression_attribute_values")
    if last and all(getattr(last, name) is getattr(parser, name) for name in given):
        vars(parser).update(vars(last))
    else:
        parser.parsed, _last.parser = _parse(parser), parser
    return parser.parsed


def _find_clauses(node, kinds):
    found = []
    for child in node.children or ():
        if type(child) in kinds:
            found.append(child)
        elif _is(type(child), (Expression, UpdateExpressionFunction)):
            found += _find_clauses(child, kinds)
    return found


@cache
def _parsed_update(expression, parse=UpdateExpressionParser.make):
    """moto changes only a copy of the tree."""
    tree = parse(expression)
    found = cache(lambda kinds: _find_clauses(tree, kinds))
    tree.find_clauses = lambda kinds: found(tuple(kinds))
    tree.passed_with = set()
    return tree


def _copy_tree(node, memo=None, parent=None):
    copy = object.__new__(type(node))
    vars(copy).update(vars(node), parent=parent)
    vars(copy).pop("find_clauses", None)
    if node.children is not None:
        copy.children = [
            _copy_tree(child, memo, copy) if _is(type(child), Node) else child
            for child in node.children
        ]
    return copy


@cache
def _with_subclasses(*kinds):
    return set(kinds).union(*(_with_subclasses(*kind.__subclasses__()) for kind in kinds))


def _traverse(traverser, root):
    """moto's own walk, which asks for the kinds of node again at each node."""
    wanted = _with_subclasses(*traverser.nodes_to_be_processed())
    nodes, prepare = _with_subclasses(Node), traverser.pre_processing_of_child
    prepares = prepare.__func__ is not DepthFirstTraverser.pre_processing_of_child

    def visit(node, place):
        parent = node.parent
        for number, child in enumerate(node.children or ()):
            if prepares:
                prepare(node, number)
            if type(child) in nodes:
                visit(child, number)
        if type(node) in wanted:
            node = traverser.process(node)
            node.parent = parent
            if parent:
                parent.children[place] = node
        return node

    return visit(root, -1)


def _validate(validator, validate=Validator.validate):
    """Two of moto's checks read only the expression and its names, so one pass is enough."""
    passed_with = validator.node_to_validate.passed_with
    if (names := str(validator.expression_attribute_names)) in passed_with:
        settled = ActionCountValidator | OverlappingPathsValidator
        validator.processors = [p for p in validator.processors if not isinstance(p, settled)]
    tree = validate(validator)
    passed_with.add(names)
    return tree


ConditionExpressionParser._lex_condition_expression = lambda parser: deque(
    _tokens(parser.condition_expression)
)
UpdateExpressionParser.make = staticmethod(_parsed_update)
ConditionExpressionParser.parse = _parse_once
Node.find_clauses = _find_clauses
Node.__deepcopy__ = _copy_tree
DepthFirstTraverser.traverse = _traverse
Validator.validate = _validate
moto.core.responses.method_names_from_class = cache(moto.core.responses.method_names_from_class)
