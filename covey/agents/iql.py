"""Independent Q-learning."""

from covey.agents.builders.q_learning import QLearningBuilder
from covey.networks.critics.mixers import Independent, Mixer
from covey.specs import TeamSpec
from covey.trainers.q_learning.config import IQLConfig as Config

__all__ = ["Builder", "Config"]


class Builder(QLearningBuilder[Config]):
    config_type = Config

    @property
    def serves_turns(self) -> bool:
        return True

    def make_mixer(self, spec: TeamSpec) -> Mixer:
        return Independent()
