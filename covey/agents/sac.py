"""SAC."""

from covey.agents.builders.sac import SACBuilder
from covey.trainers.sac.config import SACConfig as Config

__all__ = ["Builder", "Config"]


class Builder(SACBuilder):
    config_type = Config
