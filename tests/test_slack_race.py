from benchmarks.scenarios import Scenario
from benchmarks.slack_race import Helper, measure


def test_slacks_own_helper_is_raced_with_the_settings_that_it_is_given(caplog):
    caplog.set_level("ERROR", "driplet")  # The benchmark sets this, and `caplog` puts it back.
    paused = Scenario("paused", 300, group=True, pause=1)
    helpers = (Helper(64), Helper(64, waits_out_429s=True))
    assert [bool(measure(paused, helper, range(1)).flaws) for helper in helpers] == [True, False]
