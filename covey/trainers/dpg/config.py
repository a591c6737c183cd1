"""The settings of the deterministic policy gradient agents."""

from covey.needs import Needs, unless
from covey.settings import Auto, setting, settings
from covey.trainers.action_value.config import ActionValueConfig


@settings
class DPGConfig(ActionValueConfig):
    atoms: int = setting(51, "atoms of the value distribution; 1 is a scalar critic", ge=1, le=1001)
    v_min: float | None = setting(None, "the lowest atom. auto: it follows the returns")
    v_max: float | None = setting(None, "the highest atom. auto: it follows the returns")

    dqda_clipping: float = setting(
        0.0, "clips the norm of each dQ/da, in half-widths of the value range; 0 is off", ge=0
    )
    output_penalty: Auto[float] = setting(
        3e-4,
        "the weight of the squared logits, or actions before their tanh. "
        "auto: 0.003 if all actions are continuous, else 0.0001",
        ge=0,
    )
    output_slack: Auto[float] = setting(
        0.0,
        "how large such an output may be without penalty. auto: 0.5 if Covey chose 0.003, else 0",
        ge=0,
    )
    mean_penalty: Auto[float] = setting(
        0.0,
        "the weight of the square of each such output's mean over a batch. "
        "auto: 0.01 if Covey chose 0.003, else 0",
        ge=0,
    )
    loss_noise: bool = setting(True, "add Gumbel noise to discrete actions inside the losses")
    straight_through: bool = setting(
        True, "critics see one-hot discrete actions, with the gradient of the softmax"
    )
    policy_on_next_observations: bool = setting(
        False, "train the policy on the observations that steps led to, as Acme does"
    )

    target_policy: bool = setting(True, "next actions come from the target policies")
    target_noise: float = setting(
        0.0, "the deviation of noise on continuous next actions, which span -1 to 1", ge=0, le=100
    )
    target_noise_clip: float = setting(0.5, "the largest size of that noise", ge=0, le=100)

    action_noise: Auto[float] = setting(
        0.7, "the deviation of exploration noise, where actions span -1 to 1. auto: 1", ge=0, le=100
    )
    min_noise_share: Auto[float] = setting(
        1.0,
        "an episode's deviation is log-uniform from this share of action_noise to all of it. "
        "auto: 0.1, or 1 if you set action_noise",
        gt=0,
        le=1,
    )
    parameter_noise: float = setting(
        0.0, "perturb weights so that actions move by this much, such as 0.2; 0 is off", ge=0, le=2
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.v_min is None) != (self.v_max is None):
            raise ValueError("give both v_min and v_max, or neither")
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise ValueError(f"v_min = {self.v_min} must be below v_max = {self.v_max}")

    @property
    def value_bounds(self) -> tuple[float, float] | None:
        return None if self.v_min is None or self.v_max is None else (self.v_min, self.v_max)

    def unused_settings(self) -> Needs:
        return (
            super().unused_settings()
            | unless(self.output_penalty != 0, "an output_penalty", "output_slack")
            | unless(self.target_noise != 0, "a target_noise", "target_noise_clip")
        )
