"""The settings of Multi-Explore."""

from typing import Annotated, Literal, get_args

import pydantic

from covey.needs import Needs, unless
from covey.settings import Auto, Layers, inherited, setting, settings
from covey.trainers.maac.config import DiscreteSACConfig

Kind = Literal["independent", "minimum", "covering", "burrowing", "leader-follower"]


def _as_list(value: object) -> object:
    """Lets people write `minimum` or `minimum,covering` for a list of names."""
    return value.strip("[]").replace(",", " ").split() if isinstance(value, str) else value


@settings
class MultiExploreConfig(DiscreteSACConfig):
    shared_weights: bool = inherited(DiscreteSACConfig, "shared_weights", False)
    policy_layers: Layers = inherited(DiscreteSACConfig, "policy_layers", (64,))
    policy_max_gradient_norm: float = inherited(DiscreteSACConfig, "policy_max_gradient_norm", 0.1)
    learning_rate_decay: float = inherited(DiscreteSACConfig, "learning_rate_decay", 0.0)
    policy_learning_rate: float = inherited(DiscreteSACConfig, "policy_learning_rate", 1e-3)
    critic_learning_rate: float = inherited(DiscreteSACConfig, "critic_learning_rate", 2e-3)
    target_update_rate: Auto[float] = setting(
        None, "Polyak's τ; 1 copies. auto: 0.05, or 1 with a period above 1", gt=0, le=1
    )
    head_width: int = setting(32, "the hidden layer of each head of a policy", ge=1, le=4096)
    state_layers: Layers = setting((64,), "the layers that encode the state for the critic")
    shrink_rewards: Auto[bool] = setting(
        None, "divide rewards by their root mean square, if it is over 1. auto: true"
    )

    kinds: Annotated[tuple[Kind, ...], pydantic.BeforeValidator(_as_list)] = setting(
        get_args(Kind), "the kinds of curiosity, each with a head of its own"
    )
    extrinsic_head: bool = setting(False, "add a head that has no curiosity")
    intrinsic_weight: float = setting(0.1, "β, the weight of the intrinsic value", ge=0)
    intrinsic_discount: Auto[float] = setting(
        None, "γ of the intrinsic reward. auto: 0.95, or discount if that is less", ge=0, le=1
    )
    novelty_power: float = setting(0.7, "novelty is visits to the minus this", gt=0, le=10)
    cell_function: str = setting(
        "", "file.py:NAME of a function from an agent's observation to its cell. Empty reads info"
    )
    cell_table_size: int = setting(65_521, "cells that are counted apart", ge=1, le=2**24)

    selector: Literal["learned", "uniform"] = setting("learned", "how an episode's head is sampled")
    selector_episodes: int = setting(
        12, "a head's episodes for one selector update", ge=1, le=10**6
    )
    selector_steps: int = setting(5, "SGD steps in such an update", ge=1, le=10_000)
    selector_learning_rate: float = setting(0.04, "their rate", ge=0, le=10)
    selector_entropy_weight: float = setting(0.5, "the selector's reward for entropy", ge=0)
    selector_l2: float = setting(1e-3, "adds this times each logit to its gradient", ge=0, le=0.1)

    def __post_init__(self) -> None:
        if len(set(self.kinds)) < len(self.kinds):
            raise ValueError(f"kinds = {list(self.kinds)} names a kind twice.")

    def unused_settings(self) -> Needs:
        curiosity = "intrinsic_weight", "intrinsic_discount", "extrinsic_head"
        selector = [f"selector_{x}" for x in ("steps", "learning_rate", "entropy_weight", "l2")]
        return (
            super().unused_settings()
            | unless(self.kinds, "some kinds", *curiosity)
            | unless(self.selector == "learned", "selector = learned", *selector)
        )

    @property
    def heads(self) -> tuple[str, ...]:
        """With no kinds, the one head is the extrinsic one."""
        return (*self.kinds, "extrinsic") if self.extrinsic_head or not self.kinds else self.kinds
