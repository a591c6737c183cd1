"""XLA's clipping turns a NaN into a bound, which could hide one from the trainer's check."""

import numpy as np
import pytest
import tensorflow as tf
import tree

import covey


def test_a_nan_in_a_reward_stops_the_trainer_and_names_the_loss(run):
    batches = tree.map_structure(np.copy, run.batches)
    row = batches.valid[0, :, 0].argmax()
    batches.reward["agent"][0, row, 0, 0] = np.nan
    with pytest.raises(covey.NonFiniteError, match="critic_loss"):
        run.state_after(batches)


def test_a_nan_in_a_weight_stops_the_trainer_and_is_never_saved(run):
    name = next(name for name in run.state if name.startswith("online/policy") and "/w" in name)
    run.trainer.restore(run.state | {name: np.full_like(run.state[name], np.nan)})
    with pytest.raises(covey.NonFiniteError, match=name):
        run.trainer.save()
    with pytest.raises(covey.NonFiniteError, match="stopped being finite"):
        run.trainer.learn_from(tree.map_structure(tf.constant, run.batches))
