"""What holds of the mixers for any weights. Whole updates check their formulas."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.networks.critics.base import CriticInputs
from covey.networks.critics.mixers import Choices, Duplex, Monotonic, Sum
from tests.trainers.rollout_networks_in_numpy import one_hot
from tests.trainers.rollout_parts import team

SPEC, STATES = team("scouts", "tower"), 6
MIXERS = {
    "sum": Sum,
    "monotonic": lambda: Monotonic(SPEC, None, width=4, hidden=5),
    "duplex": lambda: Duplex(SPEC, None, hidden=5, heads=3, head_layers=(4,)),
}
# Every joint action, as three scouts' options and then the tower's two choices.
JOINT = np.array([*itertools.product(range(3), range(3), range(3), range(2), range(3))])
ACTIONS = {
    "scouts": one_hot(JOINT[:, :3, None], (3,)),
    "tower": one_hot(JOINT[:, None, 3:], (2, 3)),
}


class Situation:
    """Random states, utilities, masks and absences, as `[state, joint action, agent, ...]`.

    Attributes:
        allowed: bool `[state, joint action]`.
        greedy: `[state]`, the joint action of the agents' separate legal argmaxes.
    """

    def __init__(self, rng):
        scouts, tower = rng.normal(0, 2, (STATES, 1, 3, 3)), rng.normal(0, 2, (STATES, 1, 1, 5))
        legal = rng.random(scouts.shape) < 0.7
        legal[..., 0] |= ~legal.any(axis=-1)
        parts = np.where(legal, scouts, -np.inf), tower[..., :2], tower[..., 2:]
        argmaxes = np.concatenate([x.argmax(axis=-1) for x in parts], axis=-1)
        self.greedy = (argmaxes == JOINT).all(axis=-1).argmax(axis=-1)
        self.allowed = (ACTIONS["scouts"] * legal).any(axis=-1).all(axis=-1)

        def spread(x):
            return np.repeat(x, len(JOINT), axis=1)

        present = {
            "scouts": rng.random((STATES, 1, 3)) < 0.8,
            "tower": np.ones((STATES, 1, 1), bool),
        }
        action = {name: x * present[name][..., None] for name, x in ACTIONS.items()}
        utility = {"scouts": scouts * action["scouts"], "tower": tower * action["tower"]}
        utility = {name: x.sum(axis=-1) for name, x in utility.items()}
        best = {name: spread(x[range(STATES), self.greedy, None]) for name, x in utility.items()}
        self.choices = floats(Choices(action, utility, best))
        state, clock = (floats(spread(rng.normal(size=(STATES, 1, 1, n)))) for n in (2, 1))
        self.inputs = CriticInputs({}, tree.map_structure(spread, present), state, clock)

    def values(self, mixer, **changes):
        """Returns Q_tot, `[state, joint action]`."""
        return mixer(self.inputs, self.choices._replace(**changes))["team"][..., 0]


def floats(nest):
    return tree.map_structure(lambda x: tf.constant(x, tf.float32), nest)


def drawn(mixer, seed):
    """Gives the mixer random weights, and returns a `Situation`."""
    rng = np.random.default_rng(seed)
    situation = Situation(rng)
    situation.values(mixer)
    for variable in mixer.variables:
        variable.assign(floats(rng.normal(0, 0.7, variable.shape)))
    return situation


@pytest.mark.parametrize("kind", MIXERS)
def test_the_agents_separate_argmaxes_maximise_the_teams_value_for_any_weights(kind):
    mixer = MIXERS[kind]()
    for seed in range(8):
        situation = drawn(mixer, seed)
        values = situation.values(mixer).numpy()
        greedy = values[range(STATES), situation.greedy]
        best = values.max(axis=1, where=situation.allowed, initial=-np.inf)
        np.testing.assert_allclose(greedy, best, rtol=1e-5, atol=1e-5, err_msg=f"seed {seed}")
        assert (values.min(axis=1) < greedy).any(), "a constant would pass too"


def test_qplex_passes_no_gradient_through_its_advantages():
    mixer = MIXERS["duplex"]()
    situation = drawn(mixer, seed=0)
    _, utility, best = situation.choices
    with tf.GradientTape() as tape:
        tape.watch([utility, best])
        values = situation.values(mixer)
    of_utility, of_best = tape.gradient(values, [utility, best], unconnected_gradients="zero")
    assert not any(x.numpy().any() for x in of_best.values())

    # Q_tot is linear in both, and raising both leaves the advantage as it is.
    raised = [x | {"tower": x["tower"] + 1} for x in (utility, best)]
    with_fixed_advantage = (
        situation.values(mixer, utility=raised[0], best_utility=raised[1]) - values
    )
    np.testing.assert_allclose(of_utility["tower"][..., 0], with_fixed_advantage, atol=1e-4)
    true_slope = situation.values(mixer, utility=raised[0]) - values
    assert np.abs(true_slope - with_fixed_advantage).max() > 0.1


def test_in_qplex_the_joint_action_weighs_advantages_and_so_leaves_the_greedy_value_alone():
    mixer = MIXERS["duplex"]()
    situation = drawn(mixer, seed=1)
    others = {name: tf.roll(x, 1, axis=-1) for name, x in situation.choices.action.items()}
    change = np.abs(situation.values(mixer, action=others) - situation.values(mixer))
    assert not change[range(STATES), situation.greedy].any()
    assert change.max() > 0.01
