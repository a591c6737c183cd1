"""The learning runs behind the figures in the docs."""

import dataclasses

_MPE2 = "--env pettingzoo:mpe2/simple_spread"
_SPREAD = "mad4pg --env spread --steps 600000"
_PENDULUM = "--env gymnasium:Pendulum-v1 --steps 50000"
_REACH = "--env benchmarks.reach:Reach --steps 20000"
_MANY_UPDATES = "refer --env gymnasium:Pendulum-v1 --steps 8000 --set samples_per_insert=256"
_NAVIGATION = "pic --env navigation --steps 80000"
_SPEAKER = "mad4pg --env speaker_listener --steps 20000"
_RETURN = "evaluation", "mean_return"


@dataclasses.dataclass(frozen=True)
class Case:
    """The arguments of `covey train`, and those of `covey evaluate` for its last snapshot.

    With `enough`, the run is stopped once one of its own evaluations reaches that return.
    """

    train: str
    evaluate: str = "--episodes 100"
    enough: float | None = None


@dataclasses.dataclass(frozen=True)
class Suite:
    """Cases that are compared with each other.

    Attributes:
        cases: by their labels.
        curves: the panels of the plot, each a metrics file and one of its columns.
        measures: what is printed, as paths into the result of `covey evaluate --json`.
    """

    title: str
    cases: dict[str, Case]
    curves: tuple[tuple[str, str], ...] = (_RETURN,)
    measures: tuple[str, ...] = ("mean_return",)


_ON_MPE2 = f"{_MPE2} --episodes 300"

SUITES = {
    "spread": Suite(
        "MAD4PG on spread",
        {
            "local": Case(_SPREAD, _ON_MPE2),
            "Launchpad": Case(f"{_SPREAD} --launcher launchpad --executors 2", _ON_MPE2),
            "Ray": Case(f"{_SPREAD} --launcher ray --executors 2", _ON_MPE2),
        },
    ),
    "mpe2": Suite(
        "MAD4PG on mpe2's simple_spread",
        {
            "mad4pg": Case(
                f"mad4pg {_MPE2} --env-arg continuous_actions=true --steps 600000",
                "--episodes 300",
                enough=-9.5,  # The target is -9.8, on other episodes.
            )
        },
    ),
    "pendulum": Suite(
        "Pendulum", {agent: Case(f"{agent} {_PENDULUM}") for agent in ("d4pg", "ddpg", "refer")}
    ),
    "defaults": Suite(
        "One task at several scales",
        {
            "plain": Case(f"mad4pg {_REACH}"),
            "reward × 0.001": Case(f"mad4pg {_REACH} --env-arg reward_scale=0.001"),
            "reward × 1,000": Case(f"mad4pg {_REACH} --env-arg reward_scale=1000"),
            "1 step": Case(f"mad4pg {_REACH} --env-arg length=1"),
            "1,000 steps": Case(f"mad4pg {_REACH} --env-arg length=1000", "--episodes 10"),
        },
        curves=(),
    ),
    "recall": Suite(
        "MAD4PG on recall",
        {
            "recurrent": Case("mad4pg --env recall --steps 10000 --set recurrent=true"),
            "feed-forward": Case("mad4pg --env recall --steps 10000"),
        },
    ),
    "speaker_listener": Suite(
        "MAD4PG on speaker_listener",
        {
            critic: Case(f"{_SPEAKER} --set critic={critic}", "--episodes 300")
            for critic in ("centralised", "decentralised")
        },
    ),
    "navigation": Suite(
        "PIC on navigation with 15 agents",
        {
            "graph critic": Case(_NAVIGATION),
            "MLP critic": Case(f"{_NAVIGATION} --set critic_body=mlp"),
        },
    ),
    "navigation_100": Suite(
        "PIC on navigation with 100 agents",
        {
            "graph critic": Case(
                "pic --env navigation --env-arg N=100 --steps 30000", "--episodes 50"
            )
        },
    ),
    "far_fraction": Suite(
        "Far samples with many updates per step",
        {"ReF-ER": Case(_MANY_UPDATES), "without": Case(f"{_MANY_UPDATES} --set refer=false")},
        curves=(("trainer", "far_fraction/agent"),),
    ),
}
