"""FACMAC: all policies climb one value, a mix of each agent's utility of its own action."""

import functools
from typing import Any

from covey.agents.builders.dpg import DPGBuilder
from covey.agents.builders.mixing import MixingBuilder
from covey.networks.critics.mixers import Mixer, Sum, Unconstrained
from covey.specs import TeamSpec
from covey.trainers.dpg.presets import FACMACConfig as Config

__all__ = ["Builder", "Config"]


class Builder(MixingBuilder, DPGBuilder):
    config: Config
    config_type = Config

    def make_mixer(self, spec: TeamSpec) -> Mixer:
        if self.own_mixer is not None or self.config.mixing == "monotonic":
            return super().make_mixer(spec)
        layers = (self.config.mixing_width,) * 2
        free = self.config.mixing == "unconstrained"
        return Unconstrained(spec, self.network_factory, None, layers) if free else Sum()

    def _critic_arguments(self, spec: TeamSpec) -> dict[str, Any]:
        own = {"sees": "decentralised", "make_mixer": functools.partial(self.make_mixer, spec)}
        return super()._critic_arguments(spec) | own
