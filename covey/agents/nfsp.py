"""Neural fictitious self-play."""

from covey.agents.builders.nfsp import NFSPBuilder
from covey.trainers.nfsp.config import NFSPConfig as Config

__all__ = ["Builder", "Config"]


class Builder(NFSPBuilder):
    config_type = Config
