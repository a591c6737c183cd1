"""The base of environments that present another one differently."""

from typing import Any

from covey.environments.base import Environment
from covey.specs import TeamSpec


class Wrapper(Environment):
    """Keeps what `inner` declares, under another spec."""

    def __init__(self, inner: Environment, spec: TeamSpec) -> None:
        vars(self).update(inner.declared())
        self.inner = inner
        self.spec = spec
        self.num_copies = inner.num_copies

    def render(self) -> Any:
        return self.inner.render()

    def close(self) -> None:
        self.inner.close()
