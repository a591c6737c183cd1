"""Value-decomposition networks: the team's value is the sum of the agents' utilities."""

from covey.agents.builders.q_learning import QLearningBuilder
from covey.networks.critics.mixers import Mixer, Sum
from covey.specs import TeamSpec
from covey.trainers.q_learning.config import VDNConfig as Config

__all__ = ["Builder", "Config"]


class Builder(QLearningBuilder[Config]):
    config_type = Config
    has_team_critic = True

    def make_mixer(self, spec: TeamSpec) -> Mixer:
        return Sum()
