"""Policy gradients with a counterfactual baseline."""

from covey.agents.builders.policy_gradient import PolicyGradientBuilder
from covey.trainers.policy_gradient.presets import COMAConfig as Config

__all__ = ["Builder", "Config"]


class Builder(PolicyGradientBuilder):
    config_type = Config
