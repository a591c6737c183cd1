"""The settings of the policy-gradient trainer."""

from typing import Annotated, Literal

import pydantic

from covey.needs import Needs, unless
from covey.settings import LARGEST_COUNT, Auto, Layers, inherited, setting, settings
from covey.trainers.config import (
    ActorCriticConfig,
    ClippingConfig,
    HorizonConfig,
    LimitsConfig,
    OnPolicyConfig,
    PolicyConfig,
    RecurrentConfig,
)

Critic = Literal["decentralised", "centralised", "counterfactual", "team"]
Update = Literal["vpg", "ppo", "trpo"]
Classes = Annotated[
    dict[str, Annotated[int, pydantic.Field(ge=2, le=4096)]], pydantic.Field(max_length=64)
]


@settings
class SurrogateConfig(PolicyConfig, HorizonConfig, ClippingConfig, OnPolicyConfig, LimitsConfig):
    """What MAT shares with PPO."""

    # Advantages follow a price at once, where a critic of replay has first to learn it.
    proportional_gain: float = inherited(LimitsConfig, "proportional_gain", 2.0)
    integral_gain: Auto[float] = inherited(LimitsConfig, "integral_gain", None)

    max_lag: int = setting(
        0,
        "updates that executors may play ahead of the trainer, and so while it trains",
        ge=0,
        le=100,
    )
    critic_layers: Layers = setting((64, 64), "the critic's hidden layers")
    initial_deviation: float = setting(
        0.7, "of a continuous action before its tanh. It is then learned", gt=0, le=100
    )
    min_deviation: float = setting(0.0, "the least that it can become", ge=0, le=100)
    policy_epochs: int = setting(6, "the policy's passes over a batch", ge=1, le=1000)
    policy_minibatches: int = setting(4, "its steps in each pass", ge=1, le=10_000)
    clip_range: float = setting(0.2, "how far from 1 PPO follows the ratio", gt=0)
    gae_lambda: Auto[float] = setting(
        None,
        "λ of the advantages. auto: 0.4 on a board; 0.7 if values look up to 50 steps on, or 0.9",
        ge=0,
        le=1,
    )
    centre_advantages: bool = setting(True, "give each agent's advantages mean 0 and deviation 1")
    entropy_weight: Auto[float] = setting(
        None,
        "c, its weight. auto: 0.05 if all actions are discrete, or 0.2 for rivals in turns; else 0",
        ge=0,
    )

    def __post_init__(self) -> None:
        if self.min_deviation >= self.initial_deviation:
            raise ValueError("min_deviation must be below initial_deviation.")


@settings
class PPOConfig(SurrogateConfig, ActorCriticConfig, RecurrentConfig):
    """A clipped surrogate, and a value function that sees one agent."""

    policy_update: Update = setting("ppo", "the rule of the policy's step")
    sequential: bool = setting(
        False, "agents step in a random order, each in view of how those before it have changed"
    )
    critic: Auto[Critic] = setting(
        "decentralised",
        "V of one agent, V of it and the state, Q of all agents, or the team's V of the state. "
        "auto: team if the agents cooperate, else centralised",
    )
    critic_epochs: int = setting(4, "the critic's passes over a batch", ge=1, le=1000)
    critic_minibatches: int = setting(4, "its steps in each pass", ge=1, le=10_000)
    target_kl: float = setting(0.0, "PPO ends an iteration once its KL passes this; 0 is off", ge=0)

    max_kl: float = setting(0.01, "TRPO's bound on each agent's mean KL", gt=0)
    conjugate_gradient_steps: int = setting(10, "in one step of TRPO", ge=1, le=1000)
    damping: float = setting(1e-2, "is added to the diagonal of TRPO's Fisher matrix", ge=0)
    backtrack_ratio: float = setting(0.8, "shortens a step that TRPO refuses", gt=0, lt=1)
    backtracks: int = setting(15, "the most steps that TRPO tries", ge=1, le=1000)
    accept_ratio: float = setting(
        0.0, "the share of its predicted gain that a step of TRPO must realise", ge=0, lt=1
    )

    td_lambda: float = setting(
        1.0, "λ of the critic's targets falls from 1 to this in a run's first quarter", ge=0, le=1
    )
    shift_advantages: bool = setting(False, "then raise the least of them to 0")
    advantage: Literal["return", "critic"] = setting(
        "return", "what a counterfactual baseline is taken from: the return, or Q"
    )
    baseline_draws: int = setting(
        10, "samples in a counterfactual baseline, where actions are too many to sum", ge=1, le=1000
    )

    entropy_mode: Literal["none", "regularized", "max"] = setting(
        "regularized", "regularized adds the entropy to the objective, and max to the reward"
    )
    entropy_softplus: bool = setting(False, "pass the entropy through a softplus")
    entropy_stop_gradient: bool = setting(False, "let no gradient through the entropy")

    auxiliary: Literal["none", "head", "classifiers"] = setting(
        "none", "what predicts the labels: a head on the policy's trunk, or separate networks"
    )
    labels: Classes = setting(
        {}, "each label's number of classes, as {intent=3}. Empty takes the task's own"
    )
    label_weight: float = setting(0.5, "w, the weight of a head's cross-entropy", ge=0)
    label_loss: Literal["loss", "advantage"] = setting(
        "loss", "whether that is added to the policy's loss, or taken from the advantage"
    )
    label_replay: bool = setting(False, "a head learns from replay, as classifiers always do")
    label_replay_size: Auto[int] = setting(
        None, "rollouts in that replay. auto: a million steps, if they fit", ge=1, le=LARGEST_COUNT
    )
    label_batch_size: Auto[int] = setting(
        None, "rollouts in a batch from it. auto: about 256 steps", ge=1, le=2**20
    )
    label_steps: int = setting(8, "such batches in one update", ge=0, le=10_000)
    label_entropy_bonus: float = setting(0.0, "rewards a fall in the labels' entropy", ge=0)
    classifier_layers: Layers = setting((64,), "of each classifier, and of what reads them")
    classifier_learning_rate: float = setting(5e-3, "Adam's rate for each", ge=0, le=1)
    classifier_gradient: bool = setting(True, "the policy's loss trains the classifiers too")
    true_labels: bool = setting(
        False, "the policy reads the true labels in training, and else the classifiers' choices"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.advantage == "critic" and self.critic != "counterfactual":
            raise ValueError('advantage = "critic" needs critic = "counterfactual".')
        if self.sequential and self.shared_weights:
            raise ValueError(
                "a sequential update needs shared_weights = false: with shared weights, each "
                "agent's step would move those before it again. mappo shares them."
            )
        self._check_entropy()
        self._check_auxiliary()

    def _check_entropy(self) -> None:
        fits_max = self.entropy_stop_gradient and not self.centre_advantages
        if self.entropy_mode == "max" and not fits_max:
            raise ValueError(
                'entropy_mode = "max" needs centre_advantages = false and '
                "entropy_stop_gradient = true."
            )
        if self.entropy_mode == "none" and self.entropy_weight:
            raise ValueError('entropy_weight needs entropy_mode = "regularized" or "max".')

    def _check_auxiliary(self) -> None:
        for name in ("labels", "label_replay", "label_entropy_bonus"):
            if getattr(self, name) and self.auxiliary == "none":
                raise ValueError(f'{name} needs auxiliary = "head" or "classifiers".')
        if self.true_labels and self.auxiliary != "classifiers":
            raise ValueError('true_labels needs auxiliary = "classifiers".')
        if self.auxiliary == "head" and self.label_replay and not self.label_steps:
            raise ValueError("a head that learns from replay needs label_steps of 1 or more.")

    @property
    def classes(self) -> dict[str, int]:
        """How many each label has, in the policy's order."""
        return dict(sorted(self.labels.items()))

    @property
    def replays_labels(self) -> bool:
        return bool(self.label_steps) and (self.label_replay or self.auxiliary == "classifiers")

    def unused_settings(self) -> Needs:
        rule, classifiers = self.policy_update, self.auxiliary == "classifiers"
        descent = "policy_learning_rate", "policy_epochs", "policy_minibatches"
        region = "max_kl", "conjugate_gradient_steps", "damping", "backtrack_ratio", "backtracks"
        entropy = "entropy_softplus", "entropy_stop_gradient"
        head = "label_weight", "label_loss", "label_replay"
        replay = "label_steps", "label_replay_size", "label_batch_size"
        classifier = "classifier_layers", "classifier_learning_rate", "classifier_gradient"
        return (
            super().unused_settings()
            | unless(rule == "ppo", "policy_update = ppo", "clip_range", "target_kl")
            | unless(rule == "trpo", "policy_update = trpo", *region, "accept_ratio")
            | unless(rule != "trpo", "policy_update = ppo or vpg", *descent)
            | unless(self.critic == "counterfactual", "critic = counterfactual", "baseline_draws")
            | unless(self.advantage == "return", "advantage = return", "gae_lambda")
            | unless(self.entropy_mode != "none", "an entropy_mode", *entropy)
            | unless(self.auxiliary == "head", "auxiliary = head", *head)
            | unless(self.label_replay or classifiers, "label_replay or classifiers", *replay)
            | unless(classifiers, "auxiliary = classifiers", *classifier)
            | unless(not self.true_labels, "true_labels = false", "classifier_gradient")
        )
