"""The settings of LICA."""

from typing import Literal

from covey.needs import Needs, unless
from covey.settings import Auto, Layers, inherited, setting, settings
from covey.trainers.config import (
    ActorCriticConfig,
    ClippingConfig,
    HorizonConfig,
    MixingConfig,
    OnPolicyConfig,
    RecurrentConfig,
    TargetConfig,
)


@settings
class LICAConfig(
    ActorCriticConfig,
    HorizonConfig,
    ClippingConfig,
    TargetConfig,
    RecurrentConfig,
    OnPolicyConfig,
    MixingConfig,
):
    policy_layers: Layers = inherited(ActorCriticConfig, "policy_layers", (64,))
    recurrent: bool = inherited(RecurrentConfig, "recurrent", True)
    target_update_period: int = inherited(TargetConfig, "target_update_period", 5)
    policy_learning_rate: float = inherited(ActorCriticConfig, "policy_learning_rate", 2.5e-3)

    updates_per_call: int = setting(
        4, "updates whose rollouts are played with the same weights", ge=1, le=4096
    )
    critic_steps: int = setting(
        1, "the critic's steps on a batch, before the policy's", ge=1, le=32
    )
    critic_body: Literal["mixing", "mlp"] = setting(
        "mixing", "weights that the state generates, or an MLP over the state and the actions"
    )
    hypernetwork_width: int = setting(
        128, "the hidden layer of what generates its weights; 0 leaves it out", ge=0, le=65_536
    )
    td_lambda: Auto[float] = setting(
        None,
        "λ of the critic's targets. auto: 0.2 if values look up to 50 steps ahead, else 0.8",
        ge=0,
        le=1,
    )
    standardise_rewards: bool = setting(True, "shift and scale rewards by running statistics")
    entropy_weight: float = setting(0.03, "ξ", ge=0)
    adaptive_entropy: bool = setting(True, "divide ξ by the entropy. False keeps it constant")
    gumbel: bool = setting(
        False, "show the critic Gumbel-softmax samples in place of probabilities"
    )
    temperature: float = setting(1.0, "of those samples", ge=1e-3)
    straight_through: bool = setting(False, "make them one-hot, and keep their gradients")

    def unused_settings(self) -> Needs:
        return (
            super().unused_settings()
            | unless(self.critic_body == "mixing", "critic_body = mixing", "hypernetwork_width")
            | unless(self.gumbel, "gumbel = true", "temperature", "straight_through")
        )
