"""The settings that agents share. Each has one meaning, and a family may give it its own default.

None, which files and flags spell `auto`, leaves the choice to Covey. These modules import no
TensorFlow, so that a bad setting is refused at once.
"""

from typing import Annotated, Literal, TypeVar

import pydantic

from covey.needs import Needs, unless
from covey.settings import LARGEST_COUNT, Auto, Layers, setting, settings

T = TypeVar("T")
MultiplierRule = Literal["gradient", "pi"]


def require_even_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(
            f"attention_width = {width} cannot be split among attention_heads = {heads}."
        )


@settings
class AgentConfig:
    discount: Auto[float] = setting(
        None, "γ. auto: 1, unless episodes are long or have no known limit", ge=0, le=1
    )
    replicas: int = setting(1, "devices that share each batch", ge=1, le=64)
    standardise_observations: bool = setting(
        True, "scale observations by their running mean and deviation"
    )

    def unused_settings(self) -> Needs:
        return {}


@settings
class ReplayConfig(AgentConfig):
    """A row of replay is one transition, or one whole sequence."""

    batch_size: Auto[int] = setting(None, "rows in one update", ge=1, le=2**20)
    replay_size: Auto[int] = setting(
        None, "rows that replay keeps. auto: a million steps, if they fit", ge=1, le=LARGEST_COUNT
    )
    min_replay_size: Auto[int] = setting(
        None, "rows of random play before training starts", ge=1, le=LARGEST_COUNT
    )
    samples_per_insert: Auto[float] = setting(
        None,
        "how often a row is trained on. auto: more for short runs and adapted environments",
        gt=0,
        le=100_000,
    )
    updates_per_call: Auto[int] = setting(
        None, "updates in one compiled call. auto: 16 to 64, if their batches fit", ge=1, le=4096
    )
    block_size: Auto[int] = setting(None, "rows in one Reverb item", ge=1, le=4096)
    prioritised: bool = setting(False, "replay more often the rows whose errors were larger")
    priority_exponent: float = setting(0.6, "ω: a row is drawn in proportion to |δ|^ω", ge=0, le=2)
    importance_exponent: float = setting(
        0.4, "β of the weights that undo that bias, at first. It rises to 1 by the end", ge=0, le=1
    )

    def unused_settings(self) -> Needs:
        own = "priority_exponent", "importance_exponent"
        return super().unused_settings() | unless(self.prioritised, "prioritised = true", *own)


@settings
class NStepConfig(AgentConfig):
    n_step: int = setting(3, "steps of real reward in the critic's target", ge=1, le=1000)


@settings
class OffPolicyConfig(NStepConfig, ReplayConfig):
    """Its critics' targets are n-step returns."""


@settings
class OnPolicyConfig(AgentConfig):
    """A row of the queue is a rollout of one copy of the environment."""

    rollout_length: Auto[int] = setting(
        None, "steps of one copy in a rollout. auto: a short episode, or a part", ge=1, le=10_000
    )
    rollouts: Auto[int] = setting(
        None, "rollouts in one update. auto: more for longer runs", ge=1, le=2**20
    )


@settings
class PolicyConfig(AgentConfig):
    policy_layers: Layers = setting((64, 64), "the policy's hidden layers")
    shared_weights: bool = setting(True, "the agents of a group share their networks")
    agent_identity: bool = setting(True, "shared networks are told which agent they serve")
    learning_rate_decay: float = setting(
        1.0, "the part of the rates that is lost, linearly, by the last step", ge=0, le=1
    )

    def unused_settings(self) -> Needs:
        own = unless(self.shared_weights, "shared_weights = true", "agent_identity")
        return super().unused_settings() | own

    def rate_factor(self, progress: T) -> T:
        """Returns what multiplies the learning rates, once a scalar fraction of the run is done."""
        return 1 - self.learning_rate_decay * progress  # type: ignore[operator, return-value]


@settings
class ActorCriticConfig(PolicyConfig):
    policy_learning_rate: float = setting(3e-3, "Adam's rate for the policies", ge=0, le=1)
    critic_learning_rate: float = setting(3e-3, "Adam's rate for the critics", ge=0, le=1)


@settings
class HorizonConfig(AgentConfig):
    """For an agent whose critics can read the time that is left."""

    horizon: Auto[int] = setting(
        None,
        "the time limit, at which values end; 0 bootstraps through it. auto: on for a γ of 1",
        ge=0,
        le=LARGEST_COUNT,
    )


@settings
class ClippingConfig(AgentConfig):
    max_gradient_norm: float = setting(10.0, "clips each optimiser's gradients; 0 is off", ge=0)


@settings
class TargetConfig(AgentConfig):
    target_update_rate: float = setting(
        1.0, "Polyak's τ, how far a target moves towards its network; 1 copies", gt=0, le=1
    )
    target_update_period: int = setting(
        1, "a network's steps between moves of its target", ge=1, le=10**9
    )


@settings
class HypernetworkConfig(AgentConfig):
    hypernetwork_width: int = setting(
        64, "the hidden layer of what generates the mixer's weights; 0 leaves it out", ge=0, le=8192
    )


@settings
class MixingConfig(HypernetworkConfig):
    mixing_width: int = setting(32, "the width of the mixer's hidden layer", ge=1, le=4096)


@settings
class MixerConfig(MixingConfig):
    """QMIX's mixer, or the user's."""

    mixer: str = setting("", "a Sonnet module of your own in place of the mixer, as file.py:NAME")

    def unused_settings(self) -> Needs:
        own = unless(not self.mixer, "Covey's own mixer", "mixing_width", "hypernetwork_width")
        return super().unused_settings() | own


@settings
class LimitsConfig(AgentConfig):
    """Each limit has a Lagrange multiplier λ, the price of its cost."""

    limits: dict[str, Annotated[float, pydantic.Field(ge=0)]] = setting(
        {},
        "the most of each cost in a mean episode, as {collision=2}. "
        "In macaac, empty takes the task's own",
    )
    cost_window: Auto[int] = setting(
        None,
        "about how many episodes count as recent. auto: a fortieth of the run's, from 5 to 200",
        ge=1,
        le=10**6,
    )
    multiplier_rule: MultiplierRule = setting(
        "pi", "gradient ascent on λ, or a controller that suits any units and any length of run"
    )
    multiplier_rate: float = setting(
        2e-4, "η, how far λ moves in one update for each unit of excess cost", ge=0, le=1000
    )
    largest_initial_multiplier: float = setting(1.0, "each λ starts uniform below this", ge=0)
    proportional_gain: float = setting(
        1.0, "how much log λ follows the relative excess at once", ge=0, le=100
    )
    integral_gain: Auto[float] = setting(
        40.0,
        "how far a relative excess of 1 would move log λ in a whole run. auto: 60, or down to 20 "
        "in a run of few episodes",
        ge=0,
        le=10**6,
    )
    limit_margin: float = setting(0.1, "the controller aims this share below a limit", ge=0, lt=1)

    @property
    def has_limits(self) -> bool:
        return bool(self.limits)

    def unused_settings(self) -> Needs:
        ascent = "multiplier_rate", "largest_initial_multiplier"
        control = "proportional_gain", "integral_gain", "limit_margin"
        return (
            super().unused_settings()
            | unless(self.multiplier_rule == "gradient", "multiplier_rule = gradient", *ascent)
            | unless(self.multiplier_rule == "pi", "multiplier_rule = pi", *control)
            | unless(self.has_limits, "limits", "cost_window", "multiplier_rule", *ascent, *control)
        )


@settings
class RecurrentConfig(AgentConfig):
    recurrent: bool = setting(False, "give the networks a memory")
    memory_size: int = setting(32, "the width of a memory", ge=1, le=4096)

    def unused_settings(self) -> Needs:
        return super().unused_settings() | unless(self.recurrent, "recurrent = true", "memory_size")

    @property
    def core_width(self) -> int:
        """That of a recurrent core, or 0 without one."""
        return self.memory_size if self.recurrent else 0


@settings
class SequenceReplayConfig(ReplayConfig, RecurrentConfig):
    """Replay can hold sequences, each with any memory that the policy had before it."""

    sequence_length: Auto[int] = setting(
        None,
        "steps in a sequence. auto: with a memory a short episode, else 20; without one up to 5",
        ge=1,
        le=1000,
    )


@settings
class SequenceConfig(OffPolicyConfig, SequenceReplayConfig):
    """With `recurrent`, replay holds sequences in place of n-step transitions."""

    def unused_settings(self) -> Needs:
        own = unless(self.recurrent, "recurrent = true", "sequence_length")
        return super().unused_settings() | own
