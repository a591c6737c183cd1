"""The settings that the DPG family and SAC share."""

from typing import Literal

from covey.needs import Needs, unless
from covey.settings import Auto, Layers, inherited, setting, settings
from covey.trainers.config import (
    ActorCriticConfig,
    ClippingConfig,
    HorizonConfig,
    LimitsConfig,
    SequenceConfig,
    TargetConfig,
)

CriticKind = Literal["team", "centralised", "decentralised", "state", "networked"]
CriticBody = Literal["mlp", "graph"]
CriticTarget = Literal["soft", "delayed", "hard", "episodic"]
Pooling = Literal["max", "mean"]
GRAPH_SETTINGS = "pooling", "graph_shrink", "graph_identity"


@settings
class ActionValueConfig(
    ActorCriticConfig, HorizonConfig, ClippingConfig, TargetConfig, SequenceConfig, LimitsConfig
):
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
    critic_layers: Auto[Layers] = setting(
        None, "the critic's hidden layers. auto: two of 128, or of 64 to 96 for a graph"
    )
    critic_layer_norm: bool = setting(False, "normalise each hidden layer of the critic")
    twin_critics: Auto[bool] = setting(False, "fit two critics, and bootstrap from the lower one")

    learning_rate_decay: Auto[float] = setting(
        1.0,
        "the part of the rates that is lost by the last step. "
        "auto: 1, or 0.5 for a graph without limits",
        ge=0,
        le=1,
    )

    policy_period: int = setting(1, "updates in one cycle of the policy", ge=1, le=10**6)
    policy_count: int = setting(1, "the policy trains in a cycle's first so many", ge=1, le=10**6)
    critic_period: int = setting(1, "updates in one cycle of the critic", ge=1, le=10**6)
    critic_count: int = setting(1, "the critic trains in a cycle's last so many", ge=1, le=10**6)
    critic_target: CriticTarget = setting(
        "soft",
        "soft follows at the policy's rate, and delayed only when the policy steps; "
        "hard copies every step, episodic every cycle",
    )

    def __post_init__(self) -> None:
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
    def policy_on_next_observations(self) -> bool:
        return False

    def unused_settings(self) -> Needs:
        return (
            super().unused_settings()
            | unless(self.critic_body != "mlp", "critic_body = graph", *GRAPH_SETTINGS)
            | unless(self.critic != "decentralised", "a critic of several agents", "shuffle_agents")
        )
