"""Prints what a team that never moves gets on constrained_navigation."""

from covey.environments.registry import EnvironmentSource
from covey.evaluation.play import play
from covey.executors.episodes import means

_EPISODES, _COPIES = 3000, 100


def main() -> None:
    environment = EnvironmentSource("constrained_navigation", {}).make(_COPIES, seed=1000)
    episodes = play(environment, lambda _: environment.spec.blank_actions(_COPIES), _EPISODES)
    assert episodes
    for name, value in means(episodes).items():
        print(f"{name}: {value:.4g}")


if __name__ == "__main__":
    main()
