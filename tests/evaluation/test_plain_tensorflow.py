"""The code in docs/guides/without-covey.md, in a process that cannot import Covey."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf

import covey
from covey.runs.snapshots import SnapshotWriter
from tests.cli.commands import CHECKOUT, spawn
from tests.environments import awkward
from tests.evaluation.untrained import write_snapshot

_WITHOUT_COVEY = "import sys; sys.modules.update(covey=None, sonnet=None, acme=None)\n"
_REPORT = "\nprint(result['action']['agent'].numpy().tolist())"


def test_the_documented_code_acts_as_load_policy_does(stored_run, tmp_path):
    page = (CHECKOUT / "docs/guides/without-covey.md").read_text()
    (code,) = (
        x for x in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "tf.saved_model" in x
    )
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


def test_the_serving_signatures_act_as_the_functions_do(tmp_path):
    write_snapshot(tmp_path / "snapshot", awkward.MixedActions, memory_size=4)
    model, rng = tf.saved_model.load(str(tmp_path / "snapshot")), np.random.default_rng(0)
    observation, memory, noise = (rng.normal(size=(5, 4, n)).astype("f4") for n in (2, 4, 10))
    legal, present, first = np.ones((5, 4, 9), bool), *(rng.random((2, 5, 4)) < 0.5)
    fields = {"observation": observation, "legal": legal, "present": present, "first": first}
    fields = {name: tf.constant(x) for name, x in (fields | {"memory": memory}).items()}
    arguments = [{"agent": x} for x in fields.values()]
    noises = {"normal_noise": noise[..., :1], "gumbel_noise": noise[..., 1:]}
    for name, more, expected in (
        ("serving_default", {}, model.act(*arguments)),
        ("sample", noises, model.sample(*arguments, {"agent": noise})),
    ):
        inputs = {f"agent_{key}": tf.constant(x) for key, x in (fields | more).items()}
        found, action = model.signatures[name](**inputs), expected["action"]["agent"]
        np.testing.assert_array_equal(found["agent_action_fire"], action["fire"])
        np.testing.assert_array_equal(found["agent_action_move_0"], action["move"][0])
        np.testing.assert_array_equal(found["agent_action_move_1"], action["move"][1])
        np.testing.assert_array_equal(found["agent_next_memory"], expected["memory"]["agent"])
        assert found["agent_action_move_1"].dtype == tf.int8
    assert found["agent_probabilities"].shape == (5, 4, 9)


@pytest.mark.full
def test_a_later_save_is_served_as_tensorflow_serving_loads_it_and_converts_to_tflite(tmp_path):
    policy = write_snapshot(tmp_path / "first", awkward.Plain)
    writer, folder = SnapshotWriter(policy), tmp_path / "snapshot"
    facts = json.loads((tmp_path / "first/covey.json").read_text())
    for _ in range(2):  # The second writes only the weights.
        for weight in policy.trainable_variables:
            weight.assign(weight + 0.1)
        writer.write(folder, facts)
    observation = np.float32([[[1, 2], [0, -1]]])
    expected = covey.load_policy(folder)({f"agent_{i}": x for i, x in enumerate(observation[0])})
    inputs = {"agent_observation": observation, "agent_present": np.ones((1, 2), bool)}

    # Serving knows only the graph, its SignatureDefs and a session.
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        loaded = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
        signature = loaded.signature_def["serving_default"]
        feeds = {signature.inputs[name].name: x for name, x in inputs.items()}
        served = session.run(signature.outputs["agent_action"].name, feeds)
    np.testing.assert_allclose(served[0], [*expected.values()], atol=1e-6)

    lite = tf.lite.TFLiteConverter.from_saved_model(str(folder), ["serving_default"]).convert()
    found = tf.lite.Interpreter(model_content=lite).get_signature_runner()(**inputs)
    np.testing.assert_allclose(found["agent_action"], served, atol=1e-6)
