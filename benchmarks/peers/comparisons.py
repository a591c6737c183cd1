"""What each tool is given to do. docs/performance.md says where the work differs."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.peers import programs

_MPE2 = "--env pettingzoo:mpe2/simple_spread --env-arg continuous_actions=true"
# These only measure. JAX's scores are as frequent, and of as many episodes.
_OFTEN = "--set evaluation_period=10000 --set evaluation_episodes=300"
_TUNED = (  # On seeds from 100, as JAX's were.
    "discount=0.9 samples_per_insert=4 replay_size=20000 min_replay_size=2000 atoms=1 "
    "critic_layers=48,48 policy_layers=64,64 critic_learning_rate=0.012 "
    "policy_learning_rate=0.006 agent_identity=false mean_penalty=0"
)
_SPREAD = f"covey train mad4pg --env spread {_OFTEN}"
_AS_MAVA = "--set batch_size=256 --set min_replay_size=1000 --set log_period=100"
_AS_JAX = "--copies 128 --rollout_length 128 --epochs 4 --minibatches 4 --discount 0.8"


class Comparison(NamedTuple):
    """`covey` and `peers` hold programs, as `programs` takes them, by their labels."""

    title: str
    measure: Callable[[str, int, float], programs.Outcome]
    covey: dict[str, str]
    peers: dict[str, str]


def _learners(agent: str) -> Comparison:
    ours, theirs = (f"{tool} updates {agent}" for tool in ("covey", "benchmarl"))
    return Comparison(
        "Updates a second", programs.rate, {f"`{agent}`": ours}, {"BenchMARL": theirs}
    )


COMPARISONS = {
    "mpe2": Comparison(
        "Seconds to −10 on mpe2",
        programs.time_to_target,
        {"`mad4pg`": f"covey train mad4pg {_MPE2}"},
        {"RLlib's PPO": "rllib", "BenchMARL's MASAC": "benchmarl time masac"},
    ),
    "spread": Comparison(
        "Seconds to −10 on `spread`",
        programs.time_to_target,
        {"`mad4pg`": _SPREAD, "tuned": " --set ".join([_SPREAD, *_TUNED.split()])},
        {"MAPPO in JAX, tuned": "jax time"},
    ),
    "steps": Comparison(
        "Steps a second, with learning",
        programs.rate,
        {"`mappo`": "covey steps mappo", "with `max_lag=1`": "covey steps mappo --set max_lag=1"},
        {"MAPPO in JAX": f"jax steps {_AS_JAX}"},
    ),
    "collection": Comparison(
        "Steps collected a second",
        programs.rate,
        {"`maddpg`": "covey collection maddpg"},
        {"BenchMARL": "benchmarl steps maddpg"},
    ),
    **{agent: _learners(agent) for agent in ("maddpg", "masac", "qmix", "mappo")},
    "mad4pg": Comparison(
        "Updates a second",
        programs.rate,
        {
            "`mad4pg`": "covey updates mad4pg",
            "with one in a call": "covey updates mad4pg --set updates_per_call=1",
        },
        {"Mava": "mava"},
    ),
    "start": Comparison(
        "Seconds to the first update",
        programs.time_to_update,
        {"`mad4pg`": f"covey train mad4pg --env spread {_AS_MAVA}"},
        {"Mava": "mava"},
    ),
}
