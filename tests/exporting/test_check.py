"""A file that does not act as its snapshot is never written.

A network that draws random numbers stands for one that a converter gets wrong.
"""

import pytest
import sonnet as snt
import tensorflow as tf

import covey
from covey.networks.memory import MemoryLayout
from covey.networks.policy import DecentralisedPolicy
from tests.cli.commands import refusal
from tests.environments import awkward
from tests.exporting.files import SUFFIXES, full, snapshot_with, with_torso


class Applying(snt.Module):
    def __init__(self, function):
        super().__init__()
        self._function = function

    def __call__(self, rows):
        return self._function(rows)


def snapshot_applying(function, folder, continuous=True):
    make_policy = with_torso(lambda: Applying(function))
    return snapshot_with(folder, awkward.Plain, make_policy, continuous_actions=continuous)


def noise_like(values):
    return tf.random.normal(tf.shape(values))


@pytest.mark.parametrize("continuous", [False, full(True)])
def test_a_difference_keeps_the_earlier_file(continuous, tmp_path):
    snapshot = snapshot_applying(noise_like, tmp_path / "snapshot", continuous)
    (path := tmp_path / "a.onnx").write_text("earlier")
    message = refusal("export", snapshot, path)
    assert "failed its check, and was not written: its agent_action holds" in message
    assert path.read_text() == "earlier" and {*tmp_path.iterdir()} == {path, snapshot}


def test_choices_may_differ_between_options_that_are_all_but_tied(tmp_path):
    snapshot = snapshot_applying(lambda x: 1e-6 * noise_like(x), tmp_path / "snapshot", False)
    check = covey.export(snapshot, tmp_path / "a.onnx", episodes=10)["check"]
    assert check["near_ties"] > 10 and check["largest_difference"] == 0


@pytest.mark.full
def test_a_memory_that_goes_wrong_late_in_an_episode_is_found(tmp_path):
    class Forgetful(DecentralisedPolicy):
        def __call__(self, view, memory):
            outputs, memory = super().__call__(view, memory)
            last = view.observation["agent"][..., :1] == awkward.LENGTH - 1
            return outputs, {"agent": tf.where(last, noise_like(memory["agent"]), memory["agent"])}

    def make_policy(spec):
        return Forgetful(spec, layers=[4], memory=MemoryLayout(4))

    snapshot = snapshot_with(tmp_path / "snapshot", awkward.Plain, make_policy)
    assert "its agent_next_memory holds" in refusal("export", snapshot, tmp_path / "a.onnx")
    assert [*tmp_path.iterdir()] == [snapshot]


@pytest.mark.full
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_operation_that_the_format_lacks_is_named(suffix, tmp_path):
    snapshot = snapshot_applying(lambda x: tf.math.digamma(tf.abs(x) + 1), tmp_path / "snapshot")
    assert "the policy uses Digamma" in refusal("export", snapshot, tmp_path / f"a{suffix}")
    assert [*tmp_path.iterdir()] == [snapshot]
