"""MATD3."""

from covey.agents.builders.dpg import DPGBuilder
from covey.trainers.dpg.presets import MATD3Config as Config

__all__ = ["Builder", "Config"]


class Builder(DPGBuilder):
    config_type = Config
