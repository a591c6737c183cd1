"""Multi-Explore: coordinated exploration through intrinsic rewards."""

from covey.agents.soft.config import MultiExploreConfig as Config
from covey.agents.soft.exploring import ExploringBuilder

__all__ = ["Builder", "Config"]


class Builder(ExploringBuilder):
    config_type = Config
