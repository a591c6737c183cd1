"""The settings of MAAC and its variants."""

from typing import Literal

from covey.needs import Needs, unless
from covey.settings import Auto, Layers, inherited, setting, settings
from covey.trainers.config import (
    ActorCriticConfig,
    HorizonConfig,
    LimitsConfig,
    MultiplierRule,
    OffPolicyConfig,
    TargetConfig,
    require_even_heads,
)


@settings
class DiscreteSACConfig(ActorCriticConfig, HorizonConfig, TargetConfig, OffPolicyConfig):
    """Soft actor-critics for discrete actions: what MAAC and Multi-Explore share."""

    policy_learning_rate: float = inherited(ActorCriticConfig, "policy_learning_rate", 0.004)
    critic_learning_rate: float = inherited(ActorCriticConfig, "critic_learning_rate", 0.005)
    target_update_rate: float = inherited(TargetConfig, "target_update_rate", 0.02)
    critic_layers: Layers = setting((64,), "the hidden layers before the critic's values")

    entropy_weight: float = setting(
        0.01, "α, the reward for a nat of entropy; 0 gives the non-soft losses", ge=0, le=1000
    )
    policy_gradient: Literal["expected", "sampled"] = setting(
        "expected", "expected averages over an agent's own actions, and sampled takes one"
    )
    logit_penalty: float = setting(1e-3, "the weight of the policy's squared logits", ge=0)
    policy_max_gradient_norm: float = setting(0.5, "clips each policy's gradients; 0 is off", ge=0)
    critic_max_gradient_norm: float = setting(10.0, "clips the critic's gradients; 0 is off", ge=0)
    critic_l2: float = setting(0.0, "adds this times each critic weight to its gradient", ge=0)


@settings
class MAACConfig(DiscreteSACConfig):
    initial_discount: Auto[float] = setting(
        1.0,
        "γ rises from this to discount in the first 80% of the run; 1 is off. "
        "auto: in macaac 0.85 to 0.99 by the episode's length, unless you set discount",
        gt=0,
        le=1,
    )
    attention_width: int = setting(64, "the width of an agent's embeddings", ge=1, le=4096)
    attention_heads: int = setting(2, "the heads that share that width", ge=1, le=64)
    attention: Literal["learned", "uniform"] = setting(
        "learned", "how a critic weighs the other agents"
    )
    own_action: Auto[Literal["input", "output"]] = setting(
        None, "where a critic meets its agent's own action. auto: input, for up to 32 options"
    )
    critic_layers: Layers = inherited(DiscreteSACConfig, "critic_layers", (128,))
    score_penalty: float = setting(1e-3, "the weight of the squared attention scores", ge=0)
    critic_max_gradient_norm: float = setting(
        10.0, "clips the critic's gradients, at this for each agent; 0 is off", ge=0
    )
    standardise_rewards: bool = setting(True, "shift and scale rewards by running statistics")

    def __post_init__(self) -> None:
        require_even_heads(self.attention_width, self.attention_heads)


@settings
class MediumConfig(MAACConfig):
    policy_layers: Layers = inherited(DiscreteSACConfig, "policy_layers", (64,))

    medium: Literal["attention", "encoder"] = setting(
        "attention", "with encoder, each policy reads only its own agent's embedding"
    )
    medium_l2: float = setting(0.0, "adds this times each medium weight to its gradient", ge=0)
    clean_critic: bool = setting(
        False, "the critic takes the observations from the state, which joins them without faults"
    )
    fault_filter: bool = setting(False, "replace observations that an autoencoder cannot rebuild")
    filter_tolerance: float = setting(
        0.2, "the largest mean squared error of an accepted, standardised observation", gt=0
    )
    filter_learning_rate: float = setting(1e-2, "Adam's rate for the autoencoders", ge=0, le=1)
    filter_warm_up: int = setting(
        200, "updates that train the autoencoders alone, on random play", ge=1, le=10**7
    )

    def unused_settings(self) -> Needs:
        names = "filter_tolerance", "filter_learning_rate", "filter_warm_up"
        return super().unused_settings() | unless(self.fault_filter, "fault_filter = true", *names)


@settings
class MACAACConfig(MAACConfig, LimitsConfig):
    # A policy that settles early on keeping still never learns to move without a cost.
    entropy_weight: float = inherited(DiscreteSACConfig, "entropy_weight", 0.03)
    policy_learning_rate: float = inherited(DiscreteSACConfig, "policy_learning_rate", 2e-3)
    n_step: int = inherited(DiscreteSACConfig, "n_step", 2)
    initial_discount: Auto[float] = inherited(MAACConfig, "initial_discount", None)

    cost_window: Auto[int] = inherited(LimitsConfig, "cost_window", 200)
    multiplier_rule: MultiplierRule = inherited(LimitsConfig, "multiplier_rule", "gradient")

    cost_estimate: Literal["episodes", "critic"] = setting(
        "episodes", "what a limit is compared with: recent episodes, or the penalty critic"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cost_estimate == "critic" and self.discount == 1:
            raise ValueError('cost_estimate = "critic" needs a discount below 1.')
        if self.cost_estimate == "critic" and self.prioritised:
            raise ValueError(
                'cost_estimate = "critic" takes the mean over a batch, which priorities would bias.'
            )

    @property
    def has_limits(self) -> bool:
        return True  # The task's own, if no others.
