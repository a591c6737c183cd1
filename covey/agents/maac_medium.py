"""MAAC with an attention medium in front of the policies."""

from covey.agents.soft.config import MediumConfig as Config
from covey.agents.soft.medium import MediumBuilder

__all__ = ["Builder", "Config"]


class Builder(MediumBuilder):
    config_type = Config
