"""MADDPG."""

from covey.agents.dpg.builder import DPGBuilder
from covey.agents.dpg.presets import MADDPGConfig as Config

__all__ = ["Builder", "Config"]


class Builder(DPGBuilder):
    config_type = Config
