"""The settings of MAT."""

from covey.settings import Layers, inherited, setting, settings
from covey.trainers.config import require_even_heads
from covey.trainers.policy_gradient.config import SurrogateConfig


@settings
class MATConfig(SurrogateConfig):
    """PPO for a transformer over the agents, whose encoder also serves the values."""

    policy_layers: Layers = inherited(SurrogateConfig, "policy_layers", (64,))
    critic_layers: Layers = inherited(SurrogateConfig, "critic_layers", (64,))
    max_gradient_norm: float = inherited(SurrogateConfig, "max_gradient_norm", 1.0)

    learning_rate: float = setting(1e-3, "Adam's rate, for all networks", ge=0, le=1)
    value_weight: float = setting(1.0, "the weight of the values' squared error in the loss", ge=0)
    attention_width: int = setting(64, "the width of an agent's token", ge=1, le=4096)
    attention_heads: int = setting(1, "the heads that share that width", ge=1, le=64)
    blocks: int = setting(1, "of the encoder, and of the decoder", ge=1, le=16)
    critic_state: bool = setting(False, "values read the global state, beside an agent's code")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_even_heads(self.attention_width, self.attention_heads)
