import re

import numpy as np
import pytest

from covey.runs.checkpoints import CheckpointStore
from tests.cli.commands import CHECKOUT, call, saved_steps, spawn


@pytest.mark.full_on_310
def test_custom_network_trains_its_module_and_the_command_resumes_it(tmp_path):
    status, out, err = spawn(1500, program=[CHECKOUT / "examples/custom_network.py"], cwd=tmp_path)
    assert status == 0, err
    assert [line for line in err.splitlines() if " steps, " not in line] == []  # No log noise.
    score, directory = re.fullmatch(r"Mean return on mpe2: (\S+)\. .* in (\S+)\n", out).groups()
    assert float(score) < 0

    run = tmp_path / directory
    arrays = CheckpointStore(run / "checkpoints").latest().arrays
    (scale,) = (x for name, x in arrays.items() if re.match("online.*layer_norm/scale", name))
    assert scale.shape == (64,) and not np.array_equal(scale, np.ones(64))

    status, _, err = call("resume", run, "--steps=1510")
    assert (status, saved_steps(run)) == (0, 1510), err
