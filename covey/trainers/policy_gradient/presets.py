"""Each named agent is PPO's settings with its own defaults."""

from covey.settings import Auto, Layers, inherited, settings
from covey.trainers.config import NStepConfig, TargetConfig
from covey.trainers.policy_gradient.config import Critic, PPOConfig, Update


@settings
class VPGConfig(PPOConfig):
    """One step along the policy gradient of the whole batch."""

    policy_update: Update = inherited(PPOConfig, "policy_update", "vpg")
    policy_epochs: int = inherited(PPOConfig, "policy_epochs", 1)
    policy_minibatches: int = inherited(PPOConfig, "policy_minibatches", 1)
    gae_lambda: Auto[float] = inherited(PPOConfig, "gae_lambda", 1.0)


@settings
class TRPOConfig(PPOConfig):
    """A natural gradient step inside a trust region."""

    policy_update: Update = inherited(PPOConfig, "policy_update", "trpo")


@settings
class MAPPOConfig(PPOConfig):
    """PPO whose value function sees the state."""

    critic: Auto[Critic] = inherited(PPOConfig, "critic", "centralised")
    critic_layers: Layers = inherited(PPOConfig, "critic_layers", (128, 128))
    td_lambda: float = inherited(PPOConfig, "td_lambda", 0.8)


@settings
class COMAConfig(PPOConfig):
    """PPO with a counterfactual baseline."""

    critic: Auto[Critic] = inherited(PPOConfig, "critic", "counterfactual")
    gae_lambda: Auto[float] = inherited(PPOConfig, "gae_lambda", 1.0)


@settings
class A2CConfig(VPGConfig, NStepConfig, TargetConfig):
    """One step on each small batch. Its returns end after `n_step`, in a target critic's value."""

    n_step: int = inherited(NStepConfig, "n_step", 5)
    # Until the critic has learned, it sees only n steps, and a faster policy would settle on those.
    policy_learning_rate: float = inherited(PPOConfig, "policy_learning_rate", 1e-3)
    target_update_rate: float = inherited(TargetConfig, "target_update_rate", 0.1)
    critic_epochs: int = inherited(PPOConfig, "critic_epochs", 1)
    critic_minibatches: int = inherited(PPOConfig, "critic_minibatches", 1)


@settings
class MAA2CConfig(A2CConfig):
    """A2C whose value function sees the state."""

    critic: Auto[Critic] = inherited(PPOConfig, "critic", "centralised")
    critic_layers: Layers = inherited(PPOConfig, "critic_layers", (128, 128))


@settings
class HAPPOConfig(MAPPOConfig):
    """Each agent has weights of its own, and takes PPO's steps in its turn."""

    sequential: bool = inherited(PPOConfig, "sequential", True)
    shared_weights: bool = inherited(PPOConfig, "shared_weights", False)
    critic: Auto[Critic] = inherited(PPOConfig, "critic", None)


@settings
class HATRPOConfig(HAPPOConfig):
    """The same with TRPO's step."""

    policy_update: Update = inherited(PPOConfig, "policy_update", "trpo")
    backtracks: int = inherited(PPOConfig, "backtracks", 10)
    accept_ratio: float = inherited(PPOConfig, "accept_ratio", 0.5)
