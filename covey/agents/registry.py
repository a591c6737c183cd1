"""The agents by name. It imports no TensorFlow until a builder is asked for."""

import dataclasses
from typing import TYPE_CHECKING, Literal

from covey import import_paths
from covey.errors import UsageError, unknown_name

if TYPE_CHECKING:
    from covey.agents.builders.base import Builder

EVERY_KIND = CONTINUOUS, DISCRETE, MIXED = "continuous", "discrete", "mixed"


@dataclasses.dataclass(frozen=True)
class Entry:
    """An agent.

    Attributes:
        config: the import path of its config class.
        summary: one line about it.
        actions: the kinds that it serves.
        needs: what an environment must report for it besides rewards, if anything.
        turns: whether it serves turn-based games.
    """

    config: str
    summary: str
    actions: tuple[str, ...] = EVERY_KIND
    needs: Literal["costs", "cells", None] = None
    turns: bool = False


AGENTS = {
    "mad4pg": Entry(
        "covey.trainers.dpg.presets:MAD4PGConfig",
        "deterministic policies, and a distributional critic that sees the whole team",
    ),
    "maddpg": Entry(
        "covey.trainers.dpg.presets:MADDPGConfig",
        "deterministic policies, and a scalar critic that sees the whole team",
    ),
    "d4pg": Entry(
        "covey.trainers.dpg.presets:D4PGConfig",
        "one agent, or independent ones, with a distributional critic",
        turns=True,
    ),
    "ddpg": Entry(
        "covey.trainers.dpg.presets:DDPGConfig",
        "one agent, or independent ones, with a scalar critic",
        turns=True,
    ),
    "matd3": Entry(
        "covey.trainers.dpg.presets:MATD3Config",
        "MADDPG with twin critics, smoothed targets and delayed policy steps",
    ),
    "td3": Entry(
        "covey.trainers.dpg.presets:TD3Config",
        "one agent, or independent ones, with twin critics",
        turns=True,
    ),
    "facmac": Entry(
        "covey.trainers.dpg.presets:FACMACConfig",
        "deterministic policies that climb the team's value, a mix of each agent's utility",
    ),
    "masac": Entry(
        "covey.trainers.sac.config:MASACConfig",
        "soft actor-critic with a learned temperature, and twin critics that see the whole team",
    ),
    "sac": Entry(
        "covey.trainers.sac.config:SACConfig",
        "soft actor-critic with a learned temperature, for one agent or independent ones",
        turns=True,
    ),
    "pic": Entry(
        "covey.trainers.dpg.presets:PICConfig",
        "MADDPG with a permutation invariant graph critic, for large cooperative teams",
    ),
    "refer": Entry(
        "covey.trainers.refer.config:ReFERConfig",
        "soft actor-critic, kept near its replay by ReF-ER; each agent learns on its own",
        actions=(CONTINUOUS,),
    ),
    "maac": Entry(
        "covey.trainers.maac.config:MAACConfig",
        "soft actor-critics whose critics attend to the other agents, who may come and go",
        actions=(DISCRETE,),
    ),
    "maac-medium": Entry(
        "covey.trainers.maac.config:MediumConfig",
        "MAAC whose policies attend to each other's observations, for unreliable sensors",
        actions=(DISCRETE,),
    ),
    "macaac": Entry(
        "covey.trainers.maac.config:MACAACConfig",
        "MAAC that keeps the mean costs of an episode under limits",
        actions=(DISCRETE,),
        needs="costs",
    ),
    "multi-explore": Entry(
        "covey.trainers.multi_explore.config:MultiExploreConfig",
        "a team that learns which kind of curiosity finds its sparse rewards",
        actions=(DISCRETE,),
        needs="cells",
    ),
    "vpg": Entry(
        "covey.trainers.policy_gradient.presets:VPGConfig",
        "the vanilla policy gradient; each agent learns on its own",
        turns=True,
    ),
    "ppo": Entry(
        "covey.trainers.policy_gradient.config:PPOConfig",
        "proximal policy optimisation; each agent learns on its own",
        turns=True,
    ),
    "trpo": Entry(
        "covey.trainers.policy_gradient.presets:TRPOConfig",
        "trust region policy optimisation; each agent learns on its own",
        turns=True,
    ),
    "mappo": Entry(
        "covey.trainers.policy_gradient.presets:MAPPOConfig",
        "PPO with a value function that sees the global state",
        turns=True,
    ),
    "a2c": Entry(
        "covey.trainers.policy_gradient.presets:A2CConfig",
        "advantage actor-critic; each agent learns on its own",
        turns=True,
    ),
    "maa2c": Entry(
        "covey.trainers.policy_gradient.presets:MAA2CConfig",
        "A2C with a value function that sees the global state",
        turns=True,
    ),
    "happo": Entry(
        "covey.trainers.policy_gradient.presets:HAPPOConfig",
        "PPO for agents with weights of their own, which improve one after another",
    ),
    "hatrpo": Entry(
        "covey.trainers.policy_gradient.presets:HATRPOConfig",
        "TRPO for agents with weights of their own, which improve one after another",
    ),
    "mat": Entry(
        "covey.trainers.mat.config:MATConfig",
        "a transformer that sees all observations, and chooses for one agent after another",
    ),
    "coma": Entry(
        "covey.trainers.policy_gradient.presets:COMAConfig",
        "PPO with a counterfactual baseline, from each agent's Q of the whole team",
    ),
    "lica": Entry(
        "covey.trainers.lica.config:LICAConfig",
        "policies that climb the team's mixing critic through their probabilities",
        actions=(DISCRETE,),
    ),
    "iql": Entry(
        "covey.trainers.q_learning.config:IQLConfig",
        "deep Q-learning; each agent learns on its own",
        actions=(DISCRETE,),
        turns=True,
    ),
    "vdn": Entry(
        "covey.trainers.q_learning.config:VDNConfig",
        "Q-learning of the team's value, as the sum of the agents' utilities",
        actions=(DISCRETE,),
    ),
    "qmix": Entry(
        "covey.trainers.q_learning.config:QMIXConfig",
        "Q-learning of the team's value, as a monotonic mix of utilities that the state shapes",
        actions=(DISCRETE,),
    ),
    "wqmix": Entry(
        "covey.trainers.q_learning.config:WeightedQMIXConfig",
        "QMIX that fits the better joint actions most closely, for tasks that punish a mismatch",
        actions=(DISCRETE,),
    ),
    "qplex": Entry(
        "covey.trainers.q_learning.config:QPLEXConfig",
        "Q-learning of the team's value, with advantages weighed by the joint action",
        actions=(DISCRETE,),
    ),
    "mfq": Entry(
        "covey.trainers.q_learning.config:MeanFieldConfig",
        "Q-learning beside the mean action of an agent's neighbours, for very large teams",
        actions=(DISCRETE,),
    ),
    "nfsp": Entry(
        "covey.trainers.nfsp.config:NFSPConfig",
        "the average of its own best responses, for rivals who must be unpredictable, as in poker",
        actions=(DISCRETE,),
        turns=True,
    ),
}

# The field's other names for them. A run is stored under its agent's own.
PRESETS = {
    "ippo": "ppo",
    "ia2c": "a2c",
    "iddpg": "ddpg",
    "isac": "sac",
    "itd3": "td3",
    "dqn": "iql",
}


def own_name(agent: str) -> str:
    """Returns the agent that a preset stands for, and any other name as it is."""
    return PRESETS.get(agent, agent)


def config_type(agent: str) -> type:
    """Returns the settings class of a name, or of a user's builder given as an import path."""
    if entry := AGENTS.get(own_name(agent)):
        return import_paths.load(entry.config)
    return builder_type(agent).config_type


def builder_type(agent: str) -> type["Builder"]:
    if own_name(agent) in AGENTS:
        return import_paths.load(_builder_path(own_name(agent)))
    if ":" not in agent:
        raise unknown_name("agent", agent, [*AGENTS, *PRESETS])
    found = import_paths.load(agent)
    from covey.agents.builders.base import Builder

    if not (isinstance(found, type) and issubclass(found, Builder)):
        raise UsageError(f"{agent} is not an agent: it must be a subclass of an agent's Builder.")
    return found


def name_of(builder: "Builder") -> str | None:
    """Returns what `builder_type` takes, or None for a class that cannot be imported again."""
    path = import_paths.path_of(type(builder))
    return next((name for name in AGENTS if path == _builder_path(name)), path)


def _builder_path(agent: str) -> str:
    return f"covey.agents.{agent.replace('-', '_')}:Builder"
