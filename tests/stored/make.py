"""Makes the stored run again: `python -m tests.stored.make`.

That run stands for those that users keep. Replace it only with a change that may break theirs.
"""

import shutil
import sys
from pathlib import Path

from covey.cli.main import main

RUN = Path(__file__).parent / "run"
STEPS = 100

_SETTINGS = (
    *("policy_layers=4", "critic_layers=4", "atoms=5", "batch_size=16", "updates_per_call=2"),
    *("min_replay_size=50", "samples_per_insert=2", "evaluation_episodes=4", "num_copies=2"),
    "replay_size=1000",
)


def make():
    shutil.rmtree(RUN, ignore_errors=True)
    flags = ["--env", "spread", "--steps", str(STEPS), "--out", str(RUN)]
    status = main(["train", "mad4pg", *flags, *(f"--set={setting}" for setting in _SETTINGS)])
    (RUN / ".covey-lock").unlink(missing_ok=True)
    shutil.rmtree(RUN / "snapshots" / "best")  # It is the latest again, and a resume writes it.
    return status


if __name__ == "__main__":
    sys.exit(make())
