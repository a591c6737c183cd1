"""The settings of soft actor-critic with ReF-ER."""

from covey.needs import Needs, unless
from covey.settings import Auto, Layers, inherited, setting, settings
from covey.trainers.config import (
    ActorCriticConfig,
    ClippingConfig,
    HorizonConfig,
    OffPolicyConfig,
    TargetConfig,
)


@settings
class ReFERConfig(ActorCriticConfig, HorizonConfig, ClippingConfig, TargetConfig, OffPolicyConfig):
    """V shares the policy's hidden layers and its learning rate."""

    n_step: int = inherited(OffPolicyConfig, "n_step", 5)
    policy_learning_rate: float = inherited(ActorCriticConfig, "policy_learning_rate", 0.001)
    critic_learning_rate: float = inherited(ActorCriticConfig, "critic_learning_rate", 0.002)
    learning_rate_decay: float = inherited(ActorCriticConfig, "learning_rate_decay", 0.0)
    max_gradient_norm: float = inherited(ClippingConfig, "max_gradient_norm", 40.0)
    target_update_rate: Auto[float] = setting(
        None, "Polyak's τ; 1 copies. auto: 0.02, or 1 with a period above 1", gt=0, le=1
    )

    critic_layers: Layers = setting((64, 64), "the critic's hidden layers")
    policy_deviation: float = setting(
        1.0, "σ at the start: the policy's deviation before its tanh", ge=1e-3, le=100
    )
    learn_deviation: Auto[bool] = setting(None, "false keeps σ as it starts. auto: true")
    standardise_rewards: bool = setting(True, "shift and scale rewards by running statistics")

    entropy_weight: float = setting(0.01, "α, in standardised rewards per nat", ge=0, le=1000)
    dqda_clipping: float = setting(
        1.0, "clips the norm of each dQ/da, in standardised rewards; 0 is off", ge=0
    )

    refer: bool = setting(True, "apply ReF-ER; false is the ablation, with β = 1 and no masking")
    mask_far_samples: bool = setting(True, "rule 1: far samples train only the KL term")
    c_max: float = setting(4.0, "a sample is near if 1 / c_max < π / π_b < c_max", gt=1, le=1e9)
    far_fraction_limit: float = setting(
        0.1, "D: β falls while more of a batch than this is far", ge=0, le=1
    )
    initial_beta: float = setting(0.5, "β at the start; the KL's weight is (1 - β) / β", ge=0, le=1)
    beta_rate: float = setting(1e-3, "η, how far β moves in one update", ge=0, le=1)
    annealing_rate: float = setting(
        0.0, "divides c_max - 1 and both rates by 1 + this × updates, as 5e-7; 0 is off", ge=0, le=1
    )

    def unused_settings(self) -> Needs:
        rules = "mask_far_samples", "far_fraction_limit", "initial_beta", "beta_rate"
        return super().unused_settings() | unless(self.refer, "refer = true", *rules)

    @property
    def has_targets(self) -> bool:
        """Targets that are copied before every update would be the online networks."""
        return (self.target_update_rate, self.target_update_period) != (1, 1)
