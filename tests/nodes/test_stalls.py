import re

from covey.nodes.stalls import StallWatch
from tests.launchers.runs import wait_for


def test_a_long_call_of_the_trainer_is_not_blamed_on_an_executor_whose_report_waits(capfd):
    with StallWatch(stall_seconds=1) as stalls:
        stalls.expect("executor 0")
        with stalls.waiting_for("the trainer"):
            warning = wait_for(lambda: capfd.readouterr().err, seconds=30)
        stalls.release("executor 0")
        stalls.require_progress()
    assert re.findall(r"waited \d+ s for (.*?), in ", warning + capfd.readouterr().err) == [
        "the trainer"
    ]
