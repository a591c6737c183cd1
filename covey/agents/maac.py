"""MAAC: soft actor-critics with an attention critic."""

from covey.agents.soft.config import MAACConfig as Config
from covey.agents.soft.maac import MAACBuilder

__all__ = ["Builder", "Config"]


class Builder(MAACBuilder[Config]):
    config_type = Config
