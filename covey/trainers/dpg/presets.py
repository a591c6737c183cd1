"""Each named agent is the same set of settings with its own defaults."""

from typing import Literal

from covey.needs import Needs, unless
from covey.settings import Auto, Layers, inherited, setting, settings
from covey.trainers.action_value.config import CriticBody, CriticKind, CriticTarget, Pooling
from covey.trainers.config import MixerConfig
from covey.trainers.dpg.config import DPGConfig


@settings
class MAD4PGConfig(DPGConfig):
    """A distributional critic that sees the whole team."""

    policy_layers: Layers = inherited(DPGConfig, "policy_layers", (96, 96))
    critic_body: Auto[CriticBody] = inherited(DPGConfig, "critic_body", None)
    learning_rate_decay: Auto[float] = inherited(DPGConfig, "learning_rate_decay", None)
    pooling: Pooling = inherited(DPGConfig, "pooling", "max")
    graph_identity: Auto[bool] = inherited(DPGConfig, "graph_identity", None)
    critic_layer_norm: bool = inherited(DPGConfig, "critic_layer_norm", True)
    twin_critics: Auto[bool] = inherited(DPGConfig, "twin_critics", None)
    # An undiscounted value passes through many more moves of the target before it is right.
    target_update_rate: float = inherited(DPGConfig, "target_update_rate", 0.05)
    output_penalty: Auto[float] = inherited(DPGConfig, "output_penalty", None)
    output_slack: Auto[float] = inherited(DPGConfig, "output_slack", None)
    mean_penalty: Auto[float] = inherited(DPGConfig, "mean_penalty", None)
    action_noise: Auto[float] = inherited(DPGConfig, "action_noise", None)
    min_noise_share: Auto[float] = inherited(DPGConfig, "min_noise_share", None)


@settings
class MADDPGConfig(DPGConfig):
    """A scalar critic that sees the whole team."""

    atoms: int = inherited(DPGConfig, "atoms", 1)


@settings
class D4PGConfig(DPGConfig):
    """A distributional critic that sees one agent."""

    critic: Auto[CriticKind] = inherited(DPGConfig, "critic", "decentralised")
    # With one-hot actions, the policy can stay with a worse choice where returns are certain.
    straight_through: bool = inherited(DPGConfig, "straight_through", False)


@settings
class DDPGConfig(DPGConfig):
    """A scalar critic that sees one agent."""

    critic: Auto[CriticKind] = inherited(DPGConfig, "critic", "decentralised")
    atoms: int = inherited(DPGConfig, "atoms", 1)


@settings
class PICConfig(DPGConfig):
    """A scalar graph critic, with nothing that grows with the number of agents."""

    critic_body: Auto[CriticBody] = inherited(DPGConfig, "critic_body", "graph")
    critic_layers: Auto[Layers] = inherited(DPGConfig, "critic_layers", (64, 64))
    atoms: int = inherited(DPGConfig, "atoms", 1)
    agent_identity: bool = inherited(DPGConfig, "agent_identity", False)
    max_gradient_norm: float = inherited(DPGConfig, "max_gradient_norm", 0.5)
    # In a large team, the others' exploration swamps an action's effect on later rewards.
    n_step: int = inherited(DPGConfig, "n_step", 1)
    target_update_rate: float = inherited(DPGConfig, "target_update_rate", 0.03)
    critic_learning_rate: float = inherited(DPGConfig, "critic_learning_rate", 8e-3)
    # One value teaches the critic about many actions slowly, so policies must keep exploring.
    policy_learning_rate: float = inherited(DPGConfig, "policy_learning_rate", 3e-3)
    output_penalty: Auto[float] = inherited(DPGConfig, "output_penalty", 1e-2)


@settings
class ScalarConfig(MAD4PGConfig):
    """MAD4PG's defaults, for one scalar critic."""

    atoms: int = inherited(DPGConfig, "atoms", 1)
    twin_critics: Auto[bool] = inherited(DPGConfig, "twin_critics", False)


@settings
class MATD3Config(ScalarConfig):
    """Twin critics that see the whole team, smoothed targets and delayed policy steps."""

    twin_critics: Auto[bool] = inherited(DPGConfig, "twin_critics", True)
    target_noise: float = inherited(DPGConfig, "target_noise", 0.2)
    policy_period: int = inherited(DPGConfig, "policy_period", 2)
    critic_target: CriticTarget = inherited(DPGConfig, "critic_target", "delayed")


@settings
class TD3Config(MATD3Config):
    """The same, with critics that see one agent."""

    critic: Auto[CriticKind] = inherited(DPGConfig, "critic", "decentralised")


@settings
class FACMACConfig(ScalarConfig, MixerConfig):
    """The team's value is a mix of utilities, each of one agent's observation and action."""

    critic: Auto[CriticKind] = inherited(DPGConfig, "critic", "team")
    critic_body: Auto[CriticBody] = inherited(DPGConfig, "critic_body", "mlp")
    mixing_width: int = inherited(MixerConfig, "mixing_width", 64)
    mixing: Literal["monotonic", "sum", "unconstrained"] = setting(
        "monotonic", "QMIX's mixer, VDN's, or an MLP over the state and the utilities"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.critic, self.critic_body, self.atoms) != ("team", "mlp", 1):
            raise ValueError(
                "a mixer gives one value of the team from each agent's MLP, so facmac needs "
                "critic = team, critic_body = mlp and atoms = 1. mad4pg takes the others."
            )

    def unused_settings(self) -> Needs:
        return (
            unless(self.mixing == "monotonic", "mixing = monotonic", "hypernetwork_width")
            | unless(self.mixing != "sum", "a mixer with weights", "mixing_width")
            | unless(not self.mixer, "Covey's own mixer", "mixing")
            | unless(False, "a critic of several agents", "shuffle_agents")
            | super().unused_settings()
        )
