"""LICA: policies that climb a mixing critic of the whole team."""

from covey.agents.on_policy.config import LICAConfig as Config
from covey.agents.on_policy.lica import LICABuilder

__all__ = ["Builder", "Config"]


class Builder(LICABuilder):
    config_type = Config
