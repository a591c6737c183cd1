"""What the trainers of the attention family need to know of an agent's settings."""

import dataclasses
from collections.abc import Mapping, Sequence


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoftOptions:
    """The settings of the same names."""

    discount: float
    shared_weights: bool
    entropy_weight: float
    policy_gradient: str
    logit_penalty: float
    policy_learning_rate: float
    critic_learning_rate: float
    learning_rate_decay: float
    policy_clipping: float
    critic_clipping: float
    critic_l2: float
    target_update_rate: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class MAACOptions(SoftOptions):
    score_penalty: float
    standardise_rewards: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class MediumOptions(MAACOptions):
    medium_l2: float
    filter_learning_rate: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConstraintOptions(MAACOptions):
    limits: Mapping[str, float]
    cost_estimate: str
    cost_window: int
    multiplier_rate: float
    largest_initial_multiplier: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExplorationOptions(SoftOptions):
    heads: Sequence[str]
    kinds: Sequence[str]
    intrinsic_discount: float
    intrinsic_weight: float
    target_update_period: int
