"""The base of environments that present another one differently."""

from covey.environments.base import Environment
from covey.specs import TeamSpec


class Wrapper(Environment):
    """Keeps what `inner` declares, under another spec."""

    def __init__(self, inner: Environment, spec: TeamSpec) -> None:
        self.inner = inner
        self.spec = spec
        self.num_copies = inner.num_copies
        self.vectorised = inner.vectorised
        self.cooperative = inner.cooperative
        self.time_limit = inner.time_limit
        self.cost_limits = inner.cost_limits
        self.label_classes = inner.label_classes

    def close(self) -> None:
        self.inner.close()
