"""The settings of the Q-learning agents."""

from typing import Annotated, Literal

import pydantic

from covey.settings import LARGEST_COUNT, ONE_OR_MORE, Auto, Layers, inherited, setting, settings
from covey.trainers.config import (
    ClippingConfig,
    HorizonConfig,
    HypernetworkConfig,
    MixerConfig,
    PolicyConfig,
    SequenceReplayConfig,
    TargetConfig,
)

OptimiserKind = Literal["adam", "rmsprop"]


@settings
class QLearningConfig(
    PolicyConfig, HorizonConfig, ClippingConfig, TargetConfig, SequenceReplayConfig
):
    """A row of replay is a sequence of single steps, also without a memory."""

    discount: Auto[float] = setting(
        None,
        "γ. auto: 1, unless most steps pay nothing, or episodes are long or have no known limit",
        ge=0,
        le=1,
    )
    policy_layers: Layers = inherited(PolicyConfig, "policy_layers", (128, 128))
    replay_size: Auto[int] = setting(
        None,
        "rows that replay keeps. auto: a quarter of the run, from 20,000 to a million steps",
        ge=1,
        le=LARGEST_COUNT,
    )
    target_update_rate: float = inherited(TargetConfig, "target_update_rate", 0.02)

    optimiser: OptimiserKind = setting("adam", "RMSprop is Adam without its momentum")
    learning_rate: float = setting(3e-3, "its rate, for all networks", ge=0, le=1)
    td_lambda: float = setting(0.6, "λ of the targets; 0 is one-step Q-learning", ge=0, le=1)
    dueling: bool = setting(True, "a utility is a value plus a centred advantage")
    policy_layer_norm: bool = setting(True, "normalise each hidden layer of the utilities")
    double_q: bool = setting(True, "the online utilities choose the action that a target values")
    previous_action: Auto[bool] = setting(
        None, "an agent's utilities read its previous action. auto: if they have a memory"
    )
    standardise_rewards: bool = setting(True, "shift and scale rewards by running statistics")

    initial_epsilon: Auto[float] = setting(
        None,
        "the probability that an agent acts at random, at first. auto: 1, or 0.2 after --init-from",
        ge=0,
        le=1,
    )
    final_epsilon: float = setting(0.05, "that probability after exploration_steps", ge=0, le=1)
    exploration_steps: Auto[int] = setting(
        None, "steps over which exploration falls. auto: a fifth of the run", ge=1, le=LARGEST_COUNT
    )
    exploration_decay: Literal["linear", "exponential"] = setting(
        "linear", "it falls by equal amounts, or by equal ratios"
    )

    def __post_init__(self) -> None:
        if self.exploration_decay == "exponential":
            for name, (first, last) in self.schedules.items():
                if (first == 0) != (last == 0):
                    raise ValueError(
                        f"an exponential decay never meets 0. Give initial_{name} and "
                        f"final_{name} values above it"
                    )

    @property
    def schedules(self) -> dict[str, tuple[float, float]]:
        """The first and the last value of each measure of exploration."""
        return {"epsilon": (self.initial_epsilon, self.final_epsilon)}

    @property
    def samples_softmax(self) -> bool:
        """Whether agents act, and targets expect them to act, by softmax(Q / T)."""
        return False

    @property
    def overestimate_weight(self) -> float:
        """The weight of the squared error of a value that is not below its target."""
        return 1.0

    def exploration_after(self, steps: int) -> dict[str, float]:
        share, values = min(steps / self.exploration_steps, 1.0), {}
        for name, (first, last) in self.schedules.items():
            if self.exploration_decay == "exponential":
                values[name] = first ** (1 - share) * last**share
            else:
                values[name] = first + share * (last - first)
        return values


@settings
class IQLConfig(QLearningConfig):
    """Each agent has its own target and error."""


@settings
class VDNConfig(QLearningConfig):
    """The team's value is the sum of the utilities."""


@settings
class QMIXConfig(QLearningConfig, MixerConfig):
    """The team's value rises with each utility."""


@settings
class WeightedQMIXConfig(QMIXConfig):
    overestimate_weight: float = setting(
        0.1, "α, the weight of an error where the mixer's value is not below its target", gt=0, le=1
    )
    critic_layers: Layers = setting((128, 128), "the hidden layers of the unconstrained critic")


@settings
class QPLEXConfig(QLearningConfig, HypernetworkConfig):
    # With momentum, it stays where two actions' utilities are level, as κ has no effect there.
    optimiser: OptimiserKind = inherited(QLearningConfig, "optimiser", "rmsprop")
    advantage_heads: int = setting(4, "heads that sum to the weights of advantages", ge=1, le=64)
    advantage_layers: Layers = setting((32, 32), "the hidden layers of each head's three networks")


@settings
class MeanFieldConfig(QLearningConfig):
    agent_identity: bool = inherited(PolicyConfig, "agent_identity", False)
    previous_action: Auto[bool] = inherited(QLearningConfig, "previous_action", False)

    initial_temperature: Auto[float] = setting(
        None,
        "T at first, where agents sample softmax(Q / T). auto: 1, or 0.2 after --init-from",
        ge=1e-6,
        le=1e6,
    )
    final_temperature: float = setting(0.1, "T after exploration_steps", ge=1e-6, le=1e6)
    neighbours: dict[str, tuple[str | int, ...]] = setting(
        {}, "the ids of each agent's neighbours. By default, all others of its group"
    )
    position: Annotated[tuple[pydantic.NonNegativeInt, ...], ONE_OR_MORE] = setting(
        (), "the places of an agent's coordinates in its flattened observation, such as 0,1"
    )
    radius: float = setting(0.0, "with position, how near a neighbour is", ge=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.position) != bool(self.radius):
            raise ValueError("position and radius go together, as in position=0,1 and radius=2.5")

    @property
    def schedules(self) -> dict[str, tuple[float, float]]:
        own = self.initial_temperature, self.final_temperature
        return super().schedules | {"temperature": own}

    @property
    def samples_softmax(self) -> bool:
        return True
