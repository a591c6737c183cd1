"""Policy gradients with a counterfactual baseline."""

from covey.agents.on_policy.builder import OnPolicyBuilder
from covey.agents.on_policy.config import COMAConfig as Config

__all__ = ["Builder", "Config"]


class Builder(OnPolicyBuilder):
    config_type = Config
