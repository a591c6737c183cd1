"""The settings of SAC and MASAC."""

from covey.needs import Needs, unless
from covey.settings import Auto, Layers, inherited, setting, settings
from covey.trainers.action_value.config import ActionValueConfig, CriticBody, CriticKind, Pooling


@settings
class MASACConfig(ActionValueConfig):
    """Stochastic policies that are paid for their entropy, and twin critics that see the team."""

    policy_layers: Layers = inherited(ActionValueConfig, "policy_layers", (96, 96))
    critic_body: Auto[CriticBody] = inherited(ActionValueConfig, "critic_body", None)
    pooling: Pooling = inherited(ActionValueConfig, "pooling", "max")
    graph_identity: Auto[bool] = inherited(ActionValueConfig, "graph_identity", None)
    critic_layer_norm: bool = inherited(ActionValueConfig, "critic_layer_norm", True)
    twin_critics: Auto[bool] = inherited(ActionValueConfig, "twin_critics", True)
    learning_rate_decay: Auto[float] = inherited(ActionValueConfig, "learning_rate_decay", None)
    target_update_rate: float = inherited(ActionValueConfig, "target_update_rate", 0.05)

    initial_entropy_weight: float = setting(
        0.0,
        "α, the temperature, at first. 0 takes a tenth of the first rewards' deviation",
        ge=0,
        le=10**9,
    )
    entropy_learning_rate: float = setting(3e-3, "Adam's rate for log α; 0 fixes it", ge=0, le=1)
    target_entropy: float = setting(
        -1.0, "the entropy that α seeks for each number of an action, from -1 to 1", ge=-4, le=0.6
    )
    target_entropy_share: float = setting(
        0.2, "and for a choice, as a share of the logarithm of its legal options", ge=0, lt=1
    )

    def unused_settings(self) -> Needs:
        targets = "target_entropy", "target_entropy_share"
        learns = unless(self.entropy_learning_rate > 0, "an entropy_learning_rate", *targets)
        return super().unused_settings() | learns


@settings
class SACConfig(MASACConfig):
    """The same, with critics that see one agent."""

    critic: Auto[CriticKind] = inherited(ActionValueConfig, "critic", "decentralised")
