"""The settings of the deterministic policy gradient agents."""

from typing import Literal

from covey.needs import Needs, unless
from covey.settings import Auto, Layers, inherited, setting, settings
from covey.trainers.config import (
    ActorCriticConfig,
    ClippingConfig,
    HorizonConfig,
    SequenceConfig,
    TargetConfig,
)

CriticKind = Literal["team", "centralised", "decentralised", "state", "networked"]
CriticBody = Literal["mlp", "graph"]
Pooling = Literal["max", "mean"]
GRAPH_SETTINGS = "pooling", "graph_shrink", "graph_identity"


@settings
class DPGConfig(ActorCriticConfig, HorizonConfig, ClippingConfig, TargetConfig, SequenceConfig):
    policy_learning_rate: float = inherited(ActorCriticConfig, "policy_learning_rate", 0.004)
    critic_learning_rate: float = inherited(ActorCriticConfig, "critic_learning_rate", 0.004)
    max_gradient_norm: float = inherited(ClippingConfig, "max_gradient_norm", 0.0)
    target_update_rate: float = inherited(TargetConfig, "target_update_rate", 0.01)

    critic: Auto[CriticKind] = setting(
        None, "what a critic sees. auto: team if the agents cooperate, else centralised"
    )
    neighbours: dict[str, tuple[str | int, ...]] = setting(
        {}, "for a networked critic, the ids of the agents that each agent's critic sees"
    )
    team_reward: str | int = setting(
        "mean", "a team critic's reward: the agents' mean, or that of the agent with this id"
    )
    critic_body: Auto[CriticBody] = setting(
        "mlp", "how a critic combines what it sees. auto: mostly a graph, for agents of one kind"
    )
    pooling: Pooling = setting("mean", "how a graph critic pools its agents")
    graph_shrink: bool = setting(False, "divide each graph layer by the number of agents")
    graph_identity: Auto[bool] = setting(
        False,
        "tell a graph critic which agent each node is. auto: if critic_body is auto too, and the "
        "agents are not interchangeable",
    )
    shuffle_agents: bool = setting(False, "show critics each group in a new order on every update")
    atoms: int = setting(51, "atoms of the value distribution; 1 is a scalar critic", ge=1, le=1001)
    v_min: float | None = setting(None, "the lowest atom. auto: it follows the returns")
    v_max: float | None = setting(None, "the highest atom. auto: it follows the returns")
    critic_layers: Auto[Layers] = setting(
        None, "the critic's hidden layers. auto: two of 128, or of 64 to 96 for a graph"
    )
    critic_layer_norm: bool = setting(False, "normalise each hidden layer of the critic")

    learning_rate_decay: Auto[float] = setting(
        1.0,
        "the part of the rates that is lost by the last step. auto: 1, or 0.5 for a graph",
        ge=0,
        le=1,
    )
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

    policy_period: int = setting(1, "updates in one cycle of the policy", ge=1, le=10**6)
    policy_count: int = setting(1, "the policy trains in a cycle's first so many", ge=1, le=10**6)
    critic_period: int = setting(1, "updates in one cycle of the critic", ge=1, le=10**6)
    critic_count: int = setting(1, "the critic trains in a cycle's last so many", ge=1, le=10**6)
    critic_target: Literal["soft", "hard", "episodic"] = setting(
        "soft", "soft follows as the policy does; hard copies every step, episodic every cycle"
    )
    target_policy: bool = setting(True, "next actions come from the target policies")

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
        if (self.v_min is None) != (self.v_max is None):
            raise ValueError("give both v_min and v_max, or neither")
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise ValueError(f"v_min = {self.v_min} must be below v_max = {self.v_max}")
        if self.policy_count > self.policy_period:
            raise ValueError("policy_count must not be more than policy_period")
        if self.critic_count > self.critic_period:
            raise ValueError("critic_count must not be more than critic_period")
        if (self.critic == "networked") != bool(self.neighbours):
            raise ValueError(
                "critic = networked and neighbours go together, as in --set critic=networked "
                '--set \'neighbours={agent_0=["agent_1"], agent_1=["agent_0"]}\''
            )

    @property
    def value_bounds(self) -> tuple[float, float] | None:
        return None if self.v_min is None or self.v_max is None else (self.v_min, self.v_max)

    def unused_settings(self) -> Needs:
        return (
            super().unused_settings()
            | unless(self.critic_body != "mlp", "critic_body = graph", *GRAPH_SETTINGS)
            | unless(self.critic != "decentralised", "a critic of several agents", "shuffle_agents")
            | unless(self.output_penalty != 0, "an output_penalty", "output_slack")
        )
