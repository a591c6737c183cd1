"""Soft actor-critic with ReF-ER."""

from covey.agents.sac.builder import SACBuilder
from covey.agents.sac.config import ReFERConfig as Config

__all__ = ["Builder", "Config"]


class Builder(SACBuilder):
    config_type = Config
