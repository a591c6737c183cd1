"""Lets an agent with a `MixerConfig` take a mixer of the user's."""

import dataclasses
from typing import Any

from covey import import_paths
from covey.agents.builders.base import Builder
from covey.errors import about
from covey.networks.critics.mixers import Mixer, Monotonic
from covey.networks.critics.own_mixer import MixerSource, OwnMixer
from covey.runs import stored_values
from covey.specs import TeamSpec


class MixingBuilder(Builder[Any]):
    """It learns the team's value, by QMIX's mixer or the user's. Both read the global state."""

    has_team_critic = needs_state = True

    def __init__(
        self,
        config: Any = None,
        *,
        mixer: MixerSource | None = None,
        **arguments: Any,
    ) -> None:
        """`mixer` is a Sonnet module, or what makes one. It stands for the setting of its name."""
        super().__init__(config, **arguments)
        if mixer is None and self.config.mixer:
            with about("mixer"):
                mixer = import_paths.load(self.config.mixer)
        if mixer is not None:
            name = import_paths.path_of(mixer) or stored_values.unnamed()
            self.config = dataclasses.replace(self.config, mixer=name)
        self.own_mixer = mixer

    def make_mixer(self, spec: TeamSpec) -> Mixer:
        config, factory = self.config, self.network_factory
        if self.own_mixer is not None:
            return OwnMixer(spec, factory, self.own_mixer)
        return Monotonic(spec, factory, config.mixing_width, config.hypernetwork_width)
