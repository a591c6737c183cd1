"""PPO with a centralised value function."""

from covey.agents.on_policy.builder import OnPolicyBuilder
from covey.agents.on_policy.config import MAPPOConfig as Config

__all__ = ["Builder", "Config"]


class Builder(OnPolicyBuilder):
    config_type = Config
