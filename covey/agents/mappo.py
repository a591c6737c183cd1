"""PPO with a centralised value function."""

from covey.agents.builders.policy_gradient import PolicyGradientBuilder
from covey.trainers.policy_gradient.presets import MAPPOConfig as Config

__all__ = ["Builder", "Config"]


class Builder(PolicyGradientBuilder):
    config_type = Config
