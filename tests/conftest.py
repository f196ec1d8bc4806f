import gc
import os
import random

import pytest
from hypothesis import settings

from driplet.runtime.telemetry import start_logging

# No test may find the developer's AWS account.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    SAM_CLI_TELEMETRY="0",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Now, or the log handler would keep the stdout of whichever test came first.
start_logging()


def pytest_collection_modifyitems(items):
    """By default the virtual clock idles 42 times before each step, which doubles a test's time."""
    # The SDKs' modules would be searched for garbage again and again.
    gc.freeze()
    gc.set_threshold(20_000)
    for item in items:
        if item.get_closest_marker("looptime"):
            item.add_marker(pytest.mark.looptime(noop_cycles=2), append=False)


def pytest_runtest_setup():
    """Driplet picks lanes, shards and pauses at random. Each test gets the same draws every run."""
    random.seed(1)
