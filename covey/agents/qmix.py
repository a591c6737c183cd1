"""QMIX: the team's value rises with each agent's utility, by weights that the state generates."""

from covey.agents.builders.mixing import MixingBuilder
from covey.agents.builders.q_learning import QLearningBuilder
from covey.trainers.q_learning.config import QMIXConfig as Config

__all__ = ["Builder", "Config"]


class Builder(MixingBuilder, QLearningBuilder[Config]):
    config_type = Config
