"""A2C."""

from covey.agents.builders.policy_gradient import PolicyGradientBuilder
from covey.trainers.policy_gradient.presets import A2CConfig as Config

__all__ = ["Builder", "Config"]


class Builder(PolicyGradientBuilder):
    config_type = Config
    # It takes one step for each batch, and so needs many.
    _updates_wanted = 4000
    _steps_in_update = 25, 250
