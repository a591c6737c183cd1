"""Times PIC's update, and its tracing, for a small and a large team in one process.

python -m benchmarks.update_cost
"""

import json
import time

import numpy as np
import tensorflow as tf
import tree

from covey.agents import pic
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.experiments import tensorflow_setup
from covey.flat_function import FlatFunction

_TEAMS = (10, 100)
_ROUNDS = 5


class _Subject:
    """A trainer with the same batch size as the others, and rows in which everybody is present."""

    def __init__(self, num_agents: int) -> None:
        facts = profile(EnvironmentSource("navigation", {"N": num_agents}), False)
        builder = pic.Builder(pic.Config(batch_size=128, updates_per_call=8))
        builder = builder.with_config(builder.resolve(facts, 100_000))
        self._updates = builder.config.updates_per_call
        leading = self._updates, builder.config.batch_size
        rng = np.random.default_rng(0)

        def filled(blank: np.ndarray) -> tf.Tensor:
            shape = (*leading, *blank.shape[1:])
            values = rng.random(shape) if blank.dtype == np.float32 else np.ones(shape)
            return tf.constant(values.astype(blank.dtype))

        self._batches = tree.map_structure(filled, builder.blank_row(facts.spec))
        self._trainer = builder.make_trainer(facts.spec, iter(()), seed=0)
        started = time.perf_counter()
        FlatFunction.traced(self._trainer._updates_of_call, (self._batches, tf.constant(0.0)), True)
        self.tracing_seconds = time.perf_counter() - started
        self._trainer.learn_from(self._batches)

    def update_seconds(self) -> float:
        started = time.perf_counter()
        self._trainer.learn_from(self._batches)
        return (time.perf_counter() - started) / self._updates


def main() -> None:
    tensorflow_setup.configure(threads=1)
    _Subject(3)  # The first tracing also pays for TensorFlow's late imports.
    subjects = [_Subject(size) for size in _TEAMS]
    updates = np.median([[x.update_seconds() for x in subjects] for _ in range(_ROUNDS)], axis=0)
    tracing = [subject.tracing_seconds for subject in subjects]
    figures = {
        "agents": _TEAMS,
        "update_seconds": updates.tolist(),
        "update_ratio": updates[1] / updates[0],
        "tracing_seconds": tracing,
        "tracing_ratio": tracing[1] / tracing[0],
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
