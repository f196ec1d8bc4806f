"""What the playground needs of moto and AWS has no call for: looking on, and hurrying a wait.

Like aws.py, it uses moto's private interfaces.
"""

import math
import threading
import time
from typing import Any

from moto.dynamodb.models import dynamodb_backends
from moto.dynamodb.models.dynamo_type import DynamoType
from moto.stepfunctions.parser.models import stepfunctions_parser_backends

from driplet.store.table import Key

# When each waiting execution goes on, by ARN. moto's data is global to the process, and so is this.
_due: dict[str, float] = {}
_clock_moved = threading.Condition()


class AwsInsides:
    def __init__(self, state_machine: str) -> None:
        """The table has the state machine's name."""
        from moto.stepfunctions.parser.asl.component.state.wait.wait_function import wait_function

        wait_function.WaitFunction._wait_interval = _wait_by_wall_clock  # type: ignore[method-assign]
        _, _, _, region, account, _, name = state_machine.split(":")
        self._tables, self._table = dynamodb_backends[account][region], name
        machines = stepfunctions_parser_backends[account][region]
        self._machine = machines.describe_state_machine(state_machine)

    def peek(self, key: Key, attribute: str) -> Any:
        """A string, bytes, a set of strings or None. It is cheap enough to poll."""
        if not key[0]:
            return None
        item = self._tables.get_item(self._table, {"pk": {"S": key[0]}, "sk": {"S": key[1]}})
        found = item and item.attrs.get(attribute)
        return found.value if found else None

    def count_items(self, conversation: str) -> int:
        items = self._tables.get_table(self._table).items
        return len(items.get(DynamoType({"S": conversation}), ()))

    def quiet_until(self) -> float:
        """When the first wait ends, or 0 if an execution is doing anything but wait."""
        # Read first, because a worker that ends meanwhile may have started another execution.
        due = dict(_due)
        running = (each for each in self._machine.executions if each.status == "RUNNING")
        return min((due.get(each.execution_arn, 0.0) for each in running), default=math.inf)

    def wake_waits(self) -> None:
        """Call it after moving the clock."""
        with _clock_moved:
            _clock_moved.notify_all()


def _wait_by_wall_clock(self: Any, env: Any, wait_seconds: int) -> None:
    execution = env.states.context_object.context_object_data["Execution"]["Id"]
    due = _due[execution] = time.time() + wait_seconds
    with _clock_moved:
        while (left := due - time.time()) > 0:
            _clock_moved.wait(left)
    del _due[execution]
