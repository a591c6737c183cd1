"""Prints what a team gets that takes the first option, or the middle of its bounds, for ever.

python -m benchmarks.standing_still [ENV] [EPISODES]
"""

import argparse

from covey.environments.registry import EnvironmentSource
from covey.evaluation.play import play
from covey.executors.episodes import means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("env", nargs="?", default="constrained_navigation")
    parser.add_argument("episodes", nargs="?", type=int, default=3000)
    options = parser.parse_args()
    copies = min(options.episodes, 100)
    environment = EnvironmentSource(options.env, {}).make(copies, seed=1000)
    episodes = play(environment, lambda _: environment.spec.blank_actions(copies), options.episodes)
    assert episodes
    for name, value in means(episodes).items():
        print(f"{name}: {value:.4g}")


if __name__ == "__main__":
    main()
