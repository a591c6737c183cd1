"""Each named agent is the same set of settings with its own defaults."""

from covey.settings import Auto, Layers, inherited, settings
from covey.trainers.dpg.config import CriticBody, CriticKind, DPGConfig, Pooling


@settings
class MAD4PGConfig(DPGConfig):
    """A distributional critic that sees the whole team."""

    policy_layers: Layers = inherited(DPGConfig, "policy_layers", (96, 96))
    critic_body: Auto[CriticBody] = inherited(DPGConfig, "critic_body", None)
    learning_rate_decay: Auto[float] = inherited(DPGConfig, "learning_rate_decay", None)
    pooling: Pooling = inherited(DPGConfig, "pooling", "max")
    graph_identity: Auto[bool] = inherited(DPGConfig, "graph_identity", None)
    critic_layer_norm: bool = inherited(DPGConfig, "critic_layer_norm", True)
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
