"""What the ReF-ER trainer needs to know of an agent's settings."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReFEROptions:
    """The settings of the same names."""

    discount: float
    policy_deviation: float
    standardise_rewards: bool
    entropy_weight: float
    policy_learning_rate: float
    critic_learning_rate: float
    max_gradient_norm: float
    dqda_clipping: float
    target_update_period: int
    refer: bool
    mask_far_samples: bool
    c_max: float
    far_fraction_limit: float
    initial_beta: float
    beta_rate: float
    annealing_rate: float
