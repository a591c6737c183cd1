"""What each kind of critic sees, and the graph critic's equation and symmetry."""

import functools

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tree

from covey.networks.critics.action_value import ActionValueCritic
from covey.networks.critics.base import CriticInputs
from covey.networks.critics.bodies import GraphBody
from covey.networks.critics.nodes import Nodes
from covey.networks.layers import normalised_relu
from covey.specs import ArraySpec, BoxAction, GroupSpec, TeamSpec

_ACTION = BoxAction((2,), (-1.0, -1.0), (1.0, 1.0))


def team(**members):
    groups = {
        name: GroupSpec(tuple(ids), ArraySpec((3,)), _ACTION) for name, ids in members.items()
    }
    return TeamSpec(groups, state=ArraySpec((4,)))


TWO_GROUPS = team(blue="abc", red="de")


def make(spec, **options):
    tf.random.set_seed(0)
    return ActionValueCritic(spec, layers=(16, 16), identity=False, **options)


def graph(pooling, shrink=False):
    return functools.partial(GraphBody, pooling=pooling, shrink=shrink)


def agents_of(spec):
    """Returns `[batch, agent, 5]`: each agent's observation and action."""
    return np.random.default_rng(0).normal(size=(4, spec.num_agents, 5)).astype(np.float32)


def values(critic, spec, agents, absent=(), state=0.0):
    """Returns `[batch, critic, outputs]` for what `agents_of` gives."""
    present = np.ones(agents.shape[:2], bool)
    present[:, list(absent)] = False
    edges = np.cumsum([group.size for group in spec.groups.values()])[:-1]

    def by_group(array):
        return dict(zip(spec.groups, np.split(array[:, None], edges, axis=2), strict=True))

    view = spec.blank_view(4, 1)._replace(present=by_group(present))
    features, actions, view = tree.map_structure(
        tf.constant, (by_group(agents[..., :3]), by_group(agents[..., 3:]), view)
    )
    inputs = CriticInputs(features, view.present, view.state[:, :, None] + state)
    return np.concatenate(
        list(critic(critic.prepared(inputs, view, {}), actions).values()), axis=2
    )[:, 0]


@pytest.mark.parametrize(
    ("options", "observed", "acting"),
    [
        ({"sees": "decentralised"}, ["a", "b", "c", "d", "e"], None),
        ({"sees": "centralised"}, ["abcde"] * 5, None),
        ({"sees": "team"}, ["abcde"], None),
        ({"sees": "state"}, [""] * 5, ["abcde"] * 5),
        (
            {"sees": "networked", "neighbours": {"a": ["e", "b"], "d": ["c"]}},
            ["abe", "b", "c", "cd", "e"],
            None,
        ),
    ],
    ids=lambda value: value["sees"] if isinstance(value, dict) else "",
)
def test_each_critic_sees_whom_its_kind_says(options, observed, acting):
    critic, agents = make(TWO_GROUPS, **options), agents_of(TWO_GROUPS)
    before = values(critic, TWO_GROUPS, agents)
    for columns, expected in ((slice(0, 3), observed), (slice(3, 5), acting or observed)):
        seen = [""] * len(expected)
        for index, agent in enumerate("abcde"):
            changed = agents.copy()
            changed[:, index, columns] += 1
            moved = (values(critic, TWO_GROUPS, changed) != before).any(axis=(0, 2))
            seen = [ids + agent * bool(flag) for ids, flag in zip(seen, moved, strict=True)]
        assert seen == expected
    sees_state = (values(critic, TWO_GROUPS, agents, state=1.0) != before).any()
    assert sees_state == (options["sees"] == "state")


@pytest.mark.parametrize("outputs", [1, 11])
@pytest.mark.parametrize("pooling", ["max", "mean"])
def test_a_graph_critic_ignores_the_order_within_groups_but_not_across(pooling, outputs):
    critic = make(TWO_GROUPS, sees="team", body=graph(pooling), outputs=outputs)
    agents = agents_of(TWO_GROUPS)
    before = values(critic, TWO_GROUPS, agents)
    within = values(critic, TWO_GROUPS, agents[:, [2, 0, 1, 4, 3]])
    across = values(critic, TWO_GROUPS, agents[:, [3, 1, 2, 0, 4]])
    np.testing.assert_allclose(within, before, atol=1e-6)
    assert np.abs(across - before).max() > 1e-3


@pytest.mark.parametrize(("pooling", "shrink"), [("max", False), ("mean", True)])
def test_a_graph_critic_follows_the_papers_equation(pooling, shrink):
    spec = team(blue="abcd")
    critic = make(spec, sees="team", body=graph(pooling, shrink))
    agents, rng = agents_of(spec), np.random.default_rng(1)
    values(critic, spec, agents)
    weights = {}
    for variable in critic.trainable_variables:
        variable.assign(rng.normal(size=variable.shape))
        weights["/".join(variable.name.removesuffix(":0").split("/")[-2:])] = variable.numpy()[0]

    def linear(name, inputs):
        return inputs @ weights[f"{name}/w"] + weights[f"{name}/b"]

    nodes = list(agents.swapaxes(0, 1))
    for layer in range(2):
        sent = [linear(f"message_{layer}", node) for node in nodes]
        nodes = [
            np.maximum(sum(sent[j] for j in range(4) if j != i) / 4, 0)
            + np.maximum(linear(f"self_{layer}", nodes[i]), 0)
            for i in range(4)
        ]
        nodes = [node / 4 for node in nodes] if shrink else nodes
    expected = linear("head", getattr(np, pooling)(nodes, axis=0))
    np.testing.assert_allclose(values(critic, spec, agents)[:, 0], expected, rtol=1e-4)


@pytest.mark.parametrize("pooling", ["max", "mean"])
def test_a_graph_critic_values_a_team_with_an_absent_agent_as_the_smaller_team(pooling):
    four, three = team(blue="abcd"), team(blue="abc")
    critics = [make(spec, sees="team", body=graph(pooling)) for spec in (four, three)]
    agents = agents_of(four)
    agents[:, 3] = np.nan
    with_absent = values(critics[0], four, agents, absent=[3])
    values(critics[1], three, agents[:, :3])
    for source, copy in zip(*(critic.variables for critic in critics), strict=True):
        copy.assign(source)
    np.testing.assert_allclose(with_absent, values(critics[1], three, agents[:, :3]), atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"body": graph("max")}, {"shuffled": True}])
def test_a_state_critic_knows_whom_it_serves_and_whose_action_is_whose(options):
    spec = team(blue="abc")
    critic, agents = make(spec, sees="state", **options), agents_of(spec)
    alike = values(critic, spec, agents[:, [0, 0, 0]])
    assert np.abs(alike[:, 0] - alike[:, 1]).min() > 0
    swapped = values(critic, spec, agents[:, [0, 2, 1]])
    assert np.abs(swapped - values(critic, spec, agents))[:, 0].min() > 0
    view = tree.map_structure(tf.constant, spec.blank_view(1, 1))
    inputs = CriticInputs(view.observation, view.present, view.state[:, :, None])
    labels = critic.prepared(inputs, view, {}).features["blue"]
    assert labels[0, 0].numpy().tolist() == (np.eye(3).tolist() if options else [[]] * 3)


@pytest.mark.parametrize("own_network", [False, True])
def test_labels_tell_a_graph_its_agents_apart_and_do_not_reach_a_users_critic(own_network):
    spec, widths = team(blue="abc"), set()

    class Sum(snt.Module):
        def __call__(self, inputs):
            widths.add(inputs.shape[-1])
            return tf.reduce_sum(inputs, axis=-1, keepdims=True)

    factory = (lambda role, group: Sum()) if own_network else None
    critic = make(spec, sees="team", body=graph("max"), labelled=True, network_factory=factory)
    agents = agents_of(spec)
    change = values(critic, spec, agents[:, [2, 0, 1]]) - values(critic, spec, agents)
    assert (np.abs(change).max() > 1e-3) != own_network
    assert widths <= {3 * (3 + 2 + 1)}  # Each agent's observation, action and presence.


def test_the_maximum_passes_its_gradient_on_when_xla_rounds_the_nodes_in_two_ways():
    tf.random.set_seed(0)
    body = GraphBody((96, 96), 1, 1, "max", shrink=False, activation=normalised_relu)
    nodes = Nodes(*(tf.random.normal([32, 1, 3, 3, n]) for n in (8, 5)), tf.ones([32, 1, 3, 3, 1]))

    def gradient(action):
        with tf.GradientTape() as tape:
            tape.watch(action)
            total = tf.reduce_sum(body([nodes._replace(action=action)], []))
        return tape.gradient(total, action)

    expected = gradient(nodes.action)
    compiled = tf.function(gradient, jit_compile=True, autograph=False)(nodes.action)
    np.testing.assert_allclose(compiled, expected, atol=2e-3)
