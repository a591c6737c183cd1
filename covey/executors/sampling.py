"""Samples from a policy's raw outputs in NumPy, which spares each step a call into TensorFlow."""

import math

import numpy as np

from covey.specs import ActionSpec, BoxAction, DiscreteAction, TeamSpec
from covey.types import Behaviour


def sample_choices(
    spec: DiscreteAction, logits: np.ndarray, legal: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Returns int32 `[..., len(spec.choices)]` for `[..., spec.size]` logits and legal mask."""
    scores = logits + rng.gumbel(size=logits.shape)
    if legal is not None:
        scores = np.where(legal, scores, -np.inf)
    parts = np.split(scores, np.cumsum(spec.choices)[:-1], axis=-1)
    return np.stack([part.argmax(axis=-1) for part in parts], axis=-1).astype(np.int32)


def sample(
    spec: ActionSpec, outputs: np.ndarray, legal: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, Behaviour]:
    """Returns `[..., n]` actions, for a stochastic head's `[..., m]` outputs and legal mask."""
    if isinstance(spec, BoxAction):
        mean, log_stddev = np.split(outputs, 2, axis=-1)
        noise = rng.standard_normal(mean.shape, np.float32)
        unsquashed = mean + np.exp(log_stddev) * noise
        log_probs = -(0.5 * noise**2 + log_stddev + np.float32(0.5 * np.log(2 * np.pi)))
        return np.tanh(unsquashed), Behaviour(log_probs.sum(axis=-1), unsquashed)

    action, starts = sample_choices(spec, outputs, legal, rng), np.cumsum([0, *spec.choices[:-1]])
    masked = outputs if legal is None else np.where(legal, outputs, np.float32(-np.inf))
    normalisers = np.logaddexp.reduceat(masked, starts, axis=-1)
    log_probs = np.take_along_axis(outputs, starts + action, axis=-1) - normalisers
    return action, Behaviour(log_probs.sum(axis=-1))


def log_slope(unsquashed: np.ndarray) -> np.ndarray:
    """Returns the `[...]` sum of log(1 - tanh² u), which stays finite, for `[..., size]` u."""
    return 2 * (math.log(2) - unsquashed - np.logaddexp(0, -2 * unsquashed)).sum(axis=-1)


def blank_behaviour(spec: TeamSpec, time: int) -> dict[str, Behaviour]:
    """Returns what `sample` gives, as `[1, time, agent, ...]` zeros."""
    actions = spec.blank_actions(1, time)
    return {
        name: Behaviour(zeros, actions[name] if actions[name].dtype == np.float32 else ())
        for name, zeros in spec.per_agent(1, time, fill=np.float32(0)).items()
    }


def one_hot(chosen: np.ndarray, choices: tuple[int, ...]) -> np.ndarray:
    """Maps int `[..., len(choices)]` to `[..., sum(choices)]`. A negative one gives zeros."""
    return np.repeat(chosen, choices, axis=-1) == np.concatenate([np.arange(n) for n in choices])
