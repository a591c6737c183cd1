"""PIC."""

from covey.agents.dpg.builder import DPGBuilder
from covey.agents.dpg.presets import PICConfig as Config

__all__ = ["Builder", "Config"]


class Builder(DPGBuilder):
    config_type = Config
    _updates_wanted = 5_000  # A large team's update is dear.
