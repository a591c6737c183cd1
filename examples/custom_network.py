"""Trains MAD4PG with a Sonnet network of your own: `python examples/custom_network.py [STEPS]`."""

import sys

import covey  # Before TensorFlow, so that it can quieten its logs.
from covey.agents import mad4pg
from covey.launchers import local

# isort: split
import sonnet as snt


def make_network(role: str, group: str) -> snt.Module | None:
    """Returns a module that maps `[rows, features]` to `[rows, size]`, or None for Covey's own."""
    if role != "policy":
        return None
    normalisation = snt.LayerNorm(axis=-1, create_scale=True, create_offset=True)
    return snt.Sequential([snt.Linear(64), normalisation, snt.nets.MLP([64], activate_final=True)])


if __name__ == "__main__":  # `covey resume` imports this file to find `make_network`.
    experiment = covey.Experiment(
        agent=mad4pg.Builder(mad4pg.Config(samples_per_insert=8), network_factory=make_network),
        environment_factory="spread",
        steps=int(sys.argv[1]) if sys.argv[1:] else 200_000,
    )
    result = local.run(experiment)
    scores = covey.evaluate(result.directory, "pettingzoo:mpe2/simple_spread", episodes=20)
    print(f"Mean return on mpe2: {scores['mean_return']:.1f}. The run is in {result.directory}")
