"""Trust region policy optimisation."""

from covey.agents.on_policy.builder import OnPolicyBuilder
from covey.agents.on_policy.config import TRPOConfig as Config

__all__ = ["Builder", "Config"]


class Builder(OnPolicyBuilder):
    config_type = Config
