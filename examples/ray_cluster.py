"""MAD4PG on a Ray cluster. Every host needs the same Python, with `covey[ray]` installed.

    ray start --head --port=6379 --disable-usage-stats    # on the host that trains
    ray start --address=HEAD:6379                         # on each other host
    python examples/ray_cluster.py --address auto --executors 16

`--address` opens replay, which has no authentication, to the network. Without it, the example
starts a private Ray on this machine. The other hosts need no copy of this file.
"""

import argparse

import covey
from covey.agents import mad4pg


def main() -> None:
    parser = argparse.ArgumentParser(description="MAD4PG on a Ray cluster.")
    parser.add_argument("--address", help="the cluster's HOST:PORT, or auto")
    parser.add_argument("--executors", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100_000)
    options = parser.parse_args()
    experiment = covey.Experiment(
        agent=mad4pg.Builder(),
        environment_factory="pettingzoo:mpe2/simple_spread",
        env_args={"continuous_actions": True},
        steps=options.steps,
    )
    print(covey.launchers.ray.run(experiment, options.executors, options.address))


if __name__ == "__main__":
    main()
