"""PPO that is compiled end to end, on JaxMARL's simple_spread with discrete actions.

JaxMARL's package has no learner. This one has the networks and the loss of its feed-forward ones.
"""

import argparse
import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxmarl.environments.mpe import SimpleSpreadMPE

from benchmarks.peers.reporting import AGENTS, EPISODE, POLICY_LAYERS, rate, report

_ENVIRONMENT = SimpleSpreadMPE()
_OBSERVATION, _OPTIONS = 18, 5
_CLIP, _GAE_LAMBDA, _VALUE_WEIGHT, _ENTROPY_WEIGHT, _MAX_NORM = 0.2, 0.95, 0.5, 0.01, 0.5
_STEPS_IN_CALL, _EPISODES = 100_000, 300

Layers = list[tuple[jax.Array, jax.Array]]


class Settings(NamedTuple):
    """The defaults reached -10 soonest in a search on seeds from 100."""

    copies: int = 256
    rollout_length: int = 16
    epochs: int = 2
    minibatches: int = 8
    learning_rate: float = 5e-3
    discount: float = 0.7
    centralised: int = 1


class Steps(NamedTuple):
    """`[..., agent]`, and `[..., agent, 18]` observations."""

    observation: jax.Array
    action: jax.Array
    log_prob: jax.Array
    value: jax.Array
    reward: jax.Array
    discount: jax.Array


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=("time", "steps"))
    parser.add_argument("--seed", type=int, default=0)
    for name, value in Settings()._asdict().items():
        parser.add_argument(f"--{name}", type=type(value), default=value)
    options = vars(parser.parse_args())
    measure, key = options.pop("measure"), jax.random.key(options.pop("seed"))
    settings = Settings(**options)
    iterations = max(_STEPS_IN_CALL // (settings.copies * settings.rollout_length), 1)
    steps, run = iterations * settings.copies * settings.rollout_length, _begin(settings, key)

    def call() -> int:
        nonlocal run
        run = jax.block_until_ready(_train(settings, iterations, run))
        return steps

    if measure == "steps":
        report(rate=rate(call))
        return
    for calls in itertools.count(1):
        call()
        report(score=float(_score(run[0]["policy"])), steps=calls * steps)


@functools.partial(jax.jit, static_argnums=0)
def _begin(settings: Settings, key: jax.Array) -> Any:
    key, *keys = jax.random.split(key, 4)
    seen = _OBSERVATION * (1 + settings.centralised * len(AGENTS))
    weights = {
        "policy": _layers(keys[0], _OBSERVATION, _OPTIONS, 0.01),
        "critic": _layers(keys[1], seen, 1, 1.0),
    }
    return weights, _optimiser(settings).init(weights), _reset(keys[2], settings.copies), key


@functools.partial(jax.jit, static_argnums=(0, 1))
def _train(settings: Settings, iterations: int, run: Any) -> Any:
    def iterate(_: int, run: Any) -> Any:
        weights, moments, world, key = run
        key, playing, shuffling = jax.random.split(key, 3)
        world, steps = _play(settings, weights, world, playing)
        advantage = _advantages(steps, _values(settings, weights, world[0]))
        rows = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (steps, advantage))
        count = settings.copies * settings.rollout_length
        keys = jax.random.split(shuffling, settings.epochs)
        picks = jax.vmap(lambda x: jax.random.permutation(x, count))(keys)

        def descend(learner: Any, chosen: jax.Array) -> Any:
            minibatch = jax.tree.map(lambda x: x[chosen], rows)
            gradients = jax.grad(_loss)(learner[0], settings, *minibatch)
            change, moments = _optimiser(settings).update(gradients, learner[1])
            return (optax.apply_updates(learner[0], change), moments), None

        picks = picks.reshape(settings.epochs * settings.minibatches, -1)
        return *jax.lax.scan(descend, (weights, moments), picks)[0], world, key

    return jax.lax.fori_loop(0, iterations, iterate, run)


@jax.jit
def _score(policy: Layers) -> jax.Array:
    """The mean return over agents of the likeliest actions."""

    def step(world: Any, key: jax.Array) -> Any:
        world, reward, _ = _step(key, world, _mlp(policy, world[0]).argmax(axis=-1))
        return world, reward.mean()

    first, *keys = jax.random.split(jax.random.key(0), 1 + EPISODE)
    return jax.lax.scan(step, _reset(first, _EPISODES), jnp.stack(keys))[1].sum()


def _play(settings: Settings, weights: Any, world: Any, key: jax.Array) -> tuple[Any, Steps]:
    def step(world: Any, keys: jax.Array) -> tuple[Any, Steps]:
        log_probs = jax.nn.log_softmax(_mlp(weights["policy"], world[0]))
        action = jax.random.categorical(keys[0], log_probs)
        reached, reward, done = _step(keys[1], world, action)
        known = _of_action(log_probs, action), _values(settings, weights, world[0])
        return reached, Steps(world[0], action, *known, reward, settings.discount * (1.0 - done))

    return jax.lax.scan(step, world, jax.random.split(key, (settings.rollout_length, 2)))


def _advantages(steps: Steps, last_value: jax.Array) -> jax.Array:
    """Takes `[time, copy, agent]` steps, and the `[copy, agent]` value after them."""
    next_value = jnp.concatenate([steps.value[1:], last_value[None]])
    errors = steps.reward + steps.discount * next_value - steps.value

    def add(later: jax.Array, now: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        return (now[0] + _GAE_LAMBDA * now[1] * later,) * 2

    return jax.lax.scan(add, jnp.zeros_like(last_value), (errors, steps.discount), reverse=True)[1]


def _loss(weights: Any, settings: Settings, steps: Steps, advantage: jax.Array) -> jax.Array:
    """Takes `[batch, agent]`."""
    log_probs = jax.nn.log_softmax(_mlp(weights["policy"], steps.observation))
    ratio = jnp.exp(_of_action(log_probs, steps.action) - steps.log_prob)
    centred = jax.nn.standardize(advantage, axis=(0, 1))
    surrogate = jnp.minimum(ratio * centred, jnp.clip(ratio, 1 - _CLIP, 1 + _CLIP) * centred)
    entropy = -jnp.sum(jnp.exp(log_probs) * log_probs, axis=-1)
    error = optax.l2_loss(_values(settings, weights, steps.observation), steps.value + advantage)
    return jnp.mean(_VALUE_WEIGHT * error - surrogate - _ENTROPY_WEIGHT * entropy)


def _values(settings: Settings, weights: Any, observation: jax.Array) -> jax.Array:
    """Maps `[batch, agent, 18]` to `[batch, agent]`. A centralised critic also sees the team's."""
    if settings.centralised:
        state = observation.reshape(len(observation), 1, -1).repeat(len(AGENTS), axis=1)
        observation = jnp.concatenate([observation, state], axis=-1)
    return _mlp(weights["critic"], observation)[..., 0]


def _of_action(log_probs: jax.Array, action: jax.Array) -> jax.Array:
    """Takes `[..., option]` and `[...]`."""
    return jnp.sum(log_probs * jax.nn.one_hot(action, _OPTIONS), axis=-1)


def _layers(key: jax.Array, inputs: int, outputs: int, last_gain: float) -> Layers:
    shapes = [*itertools.pairwise((inputs, *POLICY_LAYERS, outputs))]
    gains, keys = [*(2**0.5 for _ in POLICY_LAYERS), last_gain], jax.random.split(key, len(shapes))
    return [
        (jax.nn.initializers.orthogonal(gain)(own, shape), jnp.zeros(shape[1]))
        for gain, own, shape in zip(gains, keys, shapes, strict=True)
    ]


def _mlp(layers: Layers, inputs: jax.Array) -> jax.Array:
    """Maps `[batch, agent, feature]` to `[batch, agent, outputs]`."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    for w, b in layers[:-1]:
        rows = jnp.tanh(rows @ w + b)
    return (rows @ layers[-1][0] + layers[-1][1]).reshape(*inputs.shape[:-1], -1)


def _optimiser(settings: Settings) -> optax.GradientTransformation:
    adam = optax.adam(settings.learning_rate, eps=1e-5)
    return optax.chain(optax.clip_by_global_norm(_MAX_NORM), adam)


def _reset(key: jax.Array, copies: int) -> Any:
    """Returns a world: its `[copy, agent, 18]` observations, and JaxMARL's state."""
    observations, state = jax.vmap(_ENVIRONMENT.reset)(jax.random.split(key, copies))
    return _joined(observations), state


def _step(key: jax.Array, world: Any, action: jax.Array) -> tuple[Any, jax.Array, jax.Array]:
    """Takes `[copy, agent]` actions, and also returns rewards and ends of that shape."""
    keys, actions = jax.random.split(key, len(action)), dict(zip(AGENTS, action.T, strict=True))
    observations, state, rewards, ends, _ = jax.vmap(_ENVIRONMENT.step)(keys, world[1], actions)
    return (_joined(observations), state), _joined(rewards), _joined(ends)


def _joined(by_agent: dict[str, jax.Array]) -> jax.Array:
    """Maps each agent's `[copy, ...]` to `[copy, agent, ...]`."""
    return jnp.stack([by_agent[agent] for agent in AGENTS], axis=1)


if __name__ == "__main__":
    main()
