"""One function instance: `python instance.py MODULE`, with an event on each line of its input.

It loads as little as it can before the handler, so that it can time a cold start.
"""

import importlib
import json
import os
import sys
import time


class Context:
    def get_remaining_time_in_millis(self) -> int:
        return 900_000


def peak_megabytes() -> float:
    # Not getrusage, whose peak is inherited from the process that started this one.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if "VmHWM" in line) / 1024


def time_aws_calls(spans: list[tuple[float, float]]) -> None:
    """Only the time on the wire: signing and parsing are the function's own work."""
    from botocore.httpsession import URLLib3Session

    send = URLLib3Session.send

    def timed(session: object, request: object) -> object:
        started = time.time()
        try:
            return send(session, request)
        finally:
            spans.append((started, time.time()))

    URLLib3Session.send = timed


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    sys.path[0] = os.getcwd()
    spans: list[tuple[float, float]] = []
    time_aws_calls(spans)
    handler = importlib.import_module(sys.argv[1]).handler
    for line in sys.stdin:
        request = json.loads(line)
        started, cpu = time.time(), time.process_time()
        result = handler(request["event"], Context())
        answer = {"cpu": time.process_time() - cpu, "started": started, "ended": time.time()}
        extra = {"result": result, "aws_calls": spans, "megabytes": peak_megabytes()}
        extra["lifetime_cpu"] = time.process_time()
        print(json.dumps({"id": request["id"], **answer, **extra}), file=answers)
        spans.clear()


if __name__ == "__main__":
    main()
