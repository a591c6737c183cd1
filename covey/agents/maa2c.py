"""MAA2C."""

from covey.agents import a2c
from covey.trainers.policy_gradient.presets import MAA2CConfig as Config

__all__ = ["Builder", "Config"]


class Builder(a2c.Builder):
    config_type = Config
