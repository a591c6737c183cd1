"""What the on-policy trainers read of an agent's settings, under the same names."""

import dataclasses

from covey.trainers.trust_region import TrustRegionOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class RolloutOptions:
    discount: float
    recurrent: bool
    policy_learning_rate: float
    critic_learning_rate: float
    learning_rate_decay: float
    max_gradient_norm: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnPolicyOptions(RolloutOptions, TrustRegionOptions):
    max_lag: int
    policy_update: str
    clip_range: float
    policy_epochs: int
    policy_minibatches: int
    critic_epochs: int
    critic_minibatches: int
    gae_lambda: float
    centre_advantages: bool
    shift_advantages: bool
    advantage: str
    baseline_draws: int
    entropy_mode: str
    entropy_weight: float
    entropy_softplus: bool
    entropy_stop_gradient: bool
    auxiliary: str
    label_weight: float
    label_loss: str
    label_entropy_bonus: float
    classifier_learning_rate: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class LICAOptions(RolloutOptions):
    td_lambda: float
    entropy_weight: float
    adaptive_entropy: bool
    gumbel: bool
    temperature: float
    straight_through: bool
    target_update_period: int
    standardise_rewards: bool
