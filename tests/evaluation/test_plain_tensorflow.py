"""The code in docs/guides/without-covey.md, in a process that cannot import Covey."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf

import covey
from tests.cli.commands import CHECKOUT, spawn
from tests.environments import awkward
from tests.evaluation.untrained import write_snapshot

_WITHOUT_COVEY = "import sys; sys.modules.update(covey=None, sonnet=None, acme=None)\n"
_REPORT = "\nprint(result['action']['agent'].numpy().tolist())"


def test_the_documented_code_acts_as_load_policy_does(stored_run, tmp_path):
    page = (CHECKOUT / "docs/guides/without-covey.md").read_text()
    (code,) = (x for x in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "tf." in x)
    code = code.replace("runs/spread", str(stored_run))
    status, out, err = spawn(program=("-c", _WITHOUT_COVEY + code + _REPORT), cwd=tmp_path)
    assert status == 0, err
    expected = covey.load_policy(stored_run)({f"agent_{i}": np.zeros(18) for i in range(3)})
    np.testing.assert_allclose(json.loads(out.splitlines()[-1]), [[*expected.values()]], atol=1e-6)


@pytest.mark.parametrize("compiled", [False, True])
def test_actions_are_in_the_environments_units_and_a_nan_stays_one(compiled, tmp_path):
    write_snapshot(tmp_path / "snapshot", awkward.LopsidedBounds)
    model = tf.saved_model.load(str(tmp_path / "snapshot"))
    everyone = {"agent": tf.ones([1, 2], tf.bool)}

    @tf.function(jit_compile=compiled)
    def act():
        return model.act({"agent": tf.ones([1, 2, 2])}, {}, everyone, everyone, {})["action"]

    (bias,) = (variable for variable in model.weights if "head/b" in variable.name)
    bias.assign([[100, -100, np.nan, 0]])
    np.testing.assert_allclose(act()["agent"][0, 0], [[3, -0.1], [np.nan, 0.7]], rtol=1e-6)
