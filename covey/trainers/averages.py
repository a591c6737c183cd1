"""Metrics as totals and counts, which stay exact when summed over replicas and updates."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from covey.specs import TeamSpec
from covey.types import Array

_MOST_AGENTS_LOGGED = 16  # A larger group is logged only as a whole.


class Average(NamedTuple):
    """Two scalars, or two `[agent]` vectors for a metric named `<metric>/<group>`."""

    total: Array
    count: Array


def single(value: tf.Tensor, counted: tf.Tensor | bool = True) -> Average:
    """Counts a scalar once, if the bool scalar `counted` is true."""
    count = tf.cast(counted, tf.float32)
    return Average(count * tf.cast(value, tf.float32), count)


def per_agent(values: tf.Tensor, mask: tf.Tensor) -> Average:
    """Sums `[batch, time, agent]` values where the bool `mask`, of the same shape, is true."""
    total = tf.reduce_sum(tf.where(mask, values, 0.0), axis=[0, 1])
    return Average(total, tf.reduce_sum(tf.cast(mask, tf.float32), axis=[0, 1]))


def before_and_after(name: str, pair: Iterable[Average], rises: bool = False) -> dict[str, Average]:
    """Names two measures of one batch, and their gap, which is positive for an improvement."""
    before, after = pair
    fall = before.total - after.total
    change = {f"{name}_gain": -fall} if rises else {f"{name}_drop": fall}
    totals = {f"{name}_before": before.total, f"{name}_after": after.total, **change}
    return {key: Average(total, before.count) for key, total in totals.items()}


def as_row(averages: Mapping[str, Average], spec: TeamSpec) -> dict[str, float]:
    """Returns each mean that has any data, and each agent's as `<metric>/<group>/<agent>`."""
    row = {}
    for name, (total, count) in averages.items():
        if np.sum(count):
            row[name] = float(np.sum(total) / np.sum(count))
        if 1 < np.size(total) <= _MOST_AGENTS_LOGGED:
            agents = spec.groups[name.rpartition("/")[2]].agents
            for index in np.flatnonzero(count):
                row[f"{name}/{agents[index]}"] = float(total[index] / count[index])
    return row
