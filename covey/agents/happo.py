"""HAPPO."""

from covey.agents.builders.policy_gradient import PolicyGradientBuilder
from covey.trainers.policy_gradient.presets import HAPPOConfig as Config

__all__ = ["Builder", "Config"]


class Builder(PolicyGradientBuilder):
    config_type = Config
