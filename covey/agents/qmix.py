"""QMIX: the team's value rises with each agent's utility, by weights that the state generates."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import sonnet as snt

from covey.agents.builders.q_learning import QLearningBuilder
from covey.networks.q_learning.mixers import Mixer, Monotonic, OwnMixer
from covey.specs import TeamSpec
from covey.trainers.q_learning.config import QMIXConfig as Config

__all__ = ["Builder", "Config"]


class Builder(QLearningBuilder[Config]):
    config_type = Config
    has_team_critic = needs_state = True

    def make_mixer(self, spec: TeamSpec) -> Mixer:
        config, factory = self.config, self.network_factory
        return Monotonic(spec, factory, config.mixing_width, config.hypernetwork_width)
