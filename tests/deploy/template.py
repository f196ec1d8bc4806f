"""template.yaml as CloudFormation would read it, for given parameters and resource names."""

import re
from fnmatch import fnmatchcase

from driplet.local.project import project_root, read_template

ROOT = project_root()
SOURCE = read_template(ROOT)
STACK = "shop"
FUNCTIONS = {"webhook": "WebhookFunction", "worker": "WorkerFunction", "chat": "ChatFunction"}
_ABSENT = object()


class Resolved:
    def __init__(self, given=None):
        """A resource that `given` does not name resolves to its logical id."""
        self._values = {
            "AWS::StackName": STACK,
            "AWS::Partition": "aws",
            "AWS::Region": "us-east-1",
            "AWS::AccountId": "123456789012",
            "AWS::NoValue": _ABSENT,
            **{name: parameter["Default"] for name, parameter in SOURCE["Parameters"].items()},
            **(given or {}),
        }
        self.resources = {
            name: self._resolve(resource)
            for name, resource in SOURCE["Resources"].items()
            if "Condition" not in resource or self._holds(resource["Condition"])
        }

    def properties(self, name):
        return self.resources[name]["Properties"]

    def of_type(self, kind):
        return [item["Properties"] for item in self.resources.values() if item["Type"] == kind]

    def variables(self, function):
        shared = self._resolve(SOURCE["Globals"]["Function"]["Environment"]["Variables"])
        return shared | self.properties(function).get("Environment", {}).get("Variables", {})

    def statements(self, function):
        role = self.properties(name := self.properties(function)["Role"].removesuffix(".Arn"))
        policies = [
            *map(self.properties, role.get("ManagedPolicyArns", ())),
            *role.get("Policies", ()),
        ]
        managed = self.of_type("AWS::IAM::ManagedPolicy")
        policies += [policy for policy in managed if name in policy.get("Roles", ())]
        return [item for policy in policies for item in policy["PolicyDocument"]["Statement"]]

    def actions(self, function):
        return {action for item in self.statements(function) for action in item["Action"]}

    def allows(self, function, action, resource, context=()):
        """`context` has pairs of a condition key and one of its values."""
        return any(
            action in item["Action"] and fnmatchcase(resource, pattern)
            for item in self.statements(function)
            if item["Effect"] == "Allow" and _is_met(item.get("Condition", {}), context)
            for pattern in item["Resource"]
        )

    def _holds(self, condition):
        return self._resolve(SOURCE["Conditions"][condition])

    def _resolve(self, node):
        match node:
            case {"Ref": name} | {"Fn::GetAtt": name}:
                return self._values.get(name, name)
            case {"Fn::Sub": text}:
                return re.sub(r"\$\{(.+?)\}", lambda m: str(self._values.get(m[1], m[1])), text)
            case {"Fn::If": [condition, then, otherwise]}:
                return self._resolve(then if self._holds(condition) else otherwise)
            case {"Fn::Equals": [left, right]}:
                return self._resolve(left) == self._resolve(right)
            case {"Fn::Not": [inner]}:
                return not self._resolve(inner)
            case dict():
                return {key: self._resolve(value) for key, value in node.items()}
            case list():
                return [item for item in map(self._resolve, node) if item is not _ABSENT]
        return node


def _is_met(condition, context):
    if condition.keys() - {"ForAllValues:StringLike", "StringEquals"}:
        return False
    if not set(condition.get("StringEquals", {}).items()) <= set(context):
        return False
    listed = condition.get("ForAllValues:StringLike", {})
    return all(
        any(fnmatchcase(value, pattern) for pattern in listed[key])
        for key, value in context
        if key in listed
    )


def context_of_write(request):
    """What IAM sees of a call on one item: its partition, and each attribute it names."""
    if not isinstance(item := request.get("Item") or request.get("Key"), dict):
        return ()
    text = " ".join(text for name, text in request.items() if name.endswith("Expression"))
    # Not values, functions or keywords, which are in capitals.
    words = re.findall(r"(?<![:\w.#])[a-z_]\w*\b(?!\()", text)
    names = {*item, *words, *request.get("ExpressionAttributeNames", {}).values()}
    attributes = (("dynamodb:Attributes", name) for name in sorted(names))
    select = "SPECIFIC_ATTRIBUTES" if "ProjectionExpression" in request else "ALL_ATTRIBUTES"
    return ("dynamodb:LeadingKeys", item["pk"]["S"]), ("dynamodb:Select", select), *attributes
