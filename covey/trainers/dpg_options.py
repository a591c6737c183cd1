"""What the deterministic policy gradient trainer needs to know of an agent's settings."""

import dataclasses

from covey.trainers.schedule import Schedule
from covey.types import ByGroup


@dataclasses.dataclass(frozen=True, kw_only=True)
class DPGOptions:
    """The settings of the same names, and three that the builder derives.

    Attributes:
        critic_schedule: when the critic and the observation network train.
        policy_schedule: when the policies train.
        team_reward_shares: float32 `[agent]` weights that make the team critic's reward from the
            agents'. Empty where each agent has its own critic.
    """

    critic_schedule: Schedule
    policy_schedule: Schedule
    team_reward_shares: ByGroup
    discount: float
    n_step: int
    critic_learning_rate: float
    policy_learning_rate: float
    learning_rate_decay: float
    max_gradient_norm: float
    dqda_clipping: float
    output_penalty: float
    output_slack: float
    loss_noise: bool
    straight_through: bool
    shuffle_agents: bool
    target_policy: bool
    policy_on_next_observations: bool
