"""Samples from a policy's raw outputs in NumPy, which spares each step a call into TensorFlow."""

import math

import numpy as np

from covey.specs import ActionSpec, BoxAction, DiscreteAction, TeamSpec, joined_action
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
    numbers, logits = np.split(outputs, [2 * spec.box.size if spec.box else 0], axis=-1)
    parts, log_prob, unsquashed = [], np.float32(0), ()
    if spec.box:
        mean, log_stddev = np.split(numbers, 2, axis=-1)
        noise = rng.standard_normal(mean.shape, np.float32)
        unsquashed = mean + np.exp(log_stddev) * noise
        log_prob -= (0.5 * noise**2 + log_stddev + np.float32(0.5 * np.log(2 * np.pi))).sum(axis=-1)
        parts.append(_squashed(unsquashed, spec.box))
    if spec.discrete:
        chosen = sample_choices(spec.discrete, logits, legal, rng)
        starts = np.cumsum([0, *spec.discrete.choices[:-1]])
        masked = logits if legal is None else np.where(legal, logits, np.float32(-np.inf))
        normalisers = np.logaddexp.reduceat(masked, starts, axis=-1)
        log_prob += (np.take_along_axis(logits, starts + chosen, -1) - normalisers).sum(axis=-1)
        parts.append(chosen)
    return joined_action(parts), Behaviour(log_prob, unsquashed)


def _squashed(unsquashed: np.ndarray, box: BoxAction) -> np.ndarray:
    """As `covey.networks.actions.squashed`, for `[..., size]` u."""
    if box.bounded:
        return np.tanh(unsquashed)
    return np.choose(box.bounds, [unsquashed, np.logaddexp(0, unsquashed), np.tanh(unsquashed)])


def log_slope(unsquashed: np.ndarray, box: BoxAction) -> np.ndarray:
    """Returns the `[...]` sum of `covey.networks.actions.log_slope`, for `[..., size]` u."""
    of_tanh = 2 * (math.log(2) - unsquashed - np.logaddexp(0, -2 * unsquashed))
    slopes = np.zeros_like(of_tanh), -np.logaddexp(0, -unsquashed), of_tanh
    return np.choose(box.bounds, slopes).sum(axis=-1)


def blank_behaviour(spec: TeamSpec, time: int) -> dict[str, Behaviour]:
    """Returns what `sample` gives, as `[1, time, agent, ...]` zeros."""
    zeros = spec.per_agent(1, time, fill=np.float32(0))
    return {
        name: Behaviour(zeros[name], box.zeros(1, time, x.size) if (box := x.action.box) else ())
        for name, x in spec.groups.items()
    }


def one_hot(chosen: np.ndarray, choices: tuple[int, ...]) -> np.ndarray:
    """Maps int `[..., len(choices)]` to `[..., sum(choices)]`. A negative one gives zeros."""
    return np.repeat(chosen, choices, axis=-1) == np.concatenate([np.arange(n) for n in choices])
