"""The settings of NFSP."""

from covey.settings import LARGEST_COUNT, Auto, inherited, setting, settings
from covey.trainers.q_learning.config import QLearningConfig


@settings
class NFSPConfig(QLearningConfig):
    """Those of Q-learning are the best response's. The average policy has the same layers."""

    # Most of the moves in replay are the average policy's, and a λ-return would value that.
    td_lambda: float = inherited(QLearningConfig, "td_lambda", 0.0)
    # Only a best response explores, and the average policy does not imitate that.
    initial_epsilon: Auto[float] = inherited(QLearningConfig, "initial_epsilon", 0.2)
    final_epsilon: float = inherited(QLearningConfig, "final_epsilon", 0.1)
    learning_rate: float = inherited(QLearningConfig, "learning_rate", 1e-3)

    anticipatory: float = setting(
        0.1, "η, the share of an agent's episodes in which it plays its best response", gt=0, le=1
    )
    average_learning_rate: float = setting(1e-3, "Adam's rate for the average policy", ge=0, le=1)
    reservoir_size: Auto[int] = setting(
        None,
        "steps with a best response that the reservoir keeps. auto: all, up to 128 MB",
        ge=1,
        le=LARGEST_COUNT,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recurrent or self.previous_action:
            raise ValueError(
                "nfsp has no memory: its reservoir holds single moves. Let the observation hold "
                "all that a player knows, as OpenSpiel's information states do."
            )
