"""MAD4PG."""

from covey.agents.dpg.builder import DPGBuilder
from covey.agents.dpg.presets import MAD4PGConfig as Config

__all__ = ["Builder", "Config"]


class Builder(DPGBuilder):
    config_type = Config
