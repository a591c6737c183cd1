"""Optimistically weighted QMIX, whose targets come from a critic without QMIX's constraint."""

import functools

from covey.agents import qmix
from covey.networks.critics.mixers import Mixer, Unconstrained
from covey.networks.names import CENTRAL
from covey.networks.q_learning.utilities import CentralUtilities
from covey.specs import TeamSpec
from covey.trainers.q_learning.config import WeightedQMIXConfig as Config

__all__ = ["Builder", "Config"]


class Builder(qmix.Builder):
    config: Config
    config_type = Config

    def _critics(self, spec: TeamSpec) -> dict[str, Mixer]:
        utilities = functools.partial(CentralUtilities, spec, **self._utility_arguments())
        central = Unconstrained(spec, self.network_factory, utilities, self.config.critic_layers)
        return super()._critics(spec) | {CENTRAL: central}
