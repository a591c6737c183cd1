"""Trust region policy optimisation."""

from covey.agents.builders.policy_gradient import PolicyGradientBuilder
from covey.trainers.policy_gradient.presets import TRPOConfig as Config

__all__ = ["Builder", "Config"]


class Builder(PolicyGradientBuilder):
    config_type = Config
