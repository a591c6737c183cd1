"""QPLEX: the joint action sets the weights of the agents' advantages."""

from covey.agents.builders.q_learning import QLearningBuilder
from covey.networks.critics.mixers import Duplex, Mixer
from covey.specs import TeamSpec
from covey.trainers.q_learning.config import QPLEXConfig as Config

__all__ = ["Builder", "Config"]


class Builder(QLearningBuilder[Config]):
    config_type = Config
    has_team_critic = needs_state = True

    def make_mixer(self, spec: TeamSpec) -> Mixer:
        config = self.config
        sizes = config.hypernetwork_width, config.advantage_heads, config.advantage_layers
        return Duplex(spec, self.network_factory, *sizes)
