"""MAAC under limits on the costs of an episode."""

from covey.agents.soft.config import MACAACConfig as Config
from covey.agents.soft.constrained import ConstrainedBuilder

__all__ = ["Builder", "Config"]


class Builder(ConstrainedBuilder):
    config_type = Config
