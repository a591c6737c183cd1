"""The base of environments that present another one differently."""

from collections.abc import Callable
from typing import Any

from covey.environments.base import Environment
from covey.environments.signals import CELLS, INFO, LABELS, WHOLE_TEAM
from covey.specs import TeamSpec
from covey.types import ByGroup, Nest, Step, View


class Wrapper(Environment):
    """Keeps what `inner` declares, under another spec."""

    def __init__(self, inner: Environment, spec: TeamSpec) -> None:
        vars(self).update(inner.declared())
        self.inner = inner
        self.spec = spec
        self.num_copies = inner.num_copies

    def render(self) -> Any:
        return self.inner.render()

    def text(self) -> tuple[str | None, dict[int, str]]:
        return self.inner.text()

    def close(self) -> None:
        self.inner.close()


def converted_view(view: View, convert: Callable[[ByGroup], ByGroup]) -> View:
    """Converts each field of a `[batch, ...]` view that is by group."""
    return view._replace(
        observation=convert(view.observation),
        legal=convert(view.legal),
        present=convert(view.present),
        first=convert(view.first),
    )


def converted_step(step: Step, convert: Callable[[ByGroup], ByGroup]) -> Step:
    """Converts all that is by group in a `[batch, ...]` step."""
    reached = converted_view(step.reached, convert)
    return step._replace(
        reward=convert(step.reward),
        discount=convert(step.discount),
        last=convert(step.last),
        reached=reached,
        view=reached if step.view is step.reached else converted_view(step.view, convert),
        extras=_converted_extras(step.extras, convert),
    )


def _converted_extras(
    extras: dict[str, Nest], convert: Callable[[ByGroup], ByGroup]
) -> dict[str, Nest]:
    """Converts those of a step's `[batch, ...]` extras that are by group."""
    extras = dict(extras)
    if CELLS in extras:
        extras[CELLS] = convert(extras[CELLS])
    if LABELS in extras:
        extras[LABELS] = {name: convert(each) for name, each in extras[LABELS].items()}
    if INFO in extras:
        extras[INFO] = {
            name: convert(each) | ({WHOLE_TEAM: each[WHOLE_TEAM]} if WHOLE_TEAM in each else {})
            for name, each in extras[INFO].items()
        }
    return extras
