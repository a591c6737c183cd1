"""What the environments of other libraries do not say of themselves, or say wrongly.

These facts decide how an environment is read. None may pick a learner, or a copy of the environment
under another name would get a worse one.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class Quirks:
    """The functions take the unwrapped environment.

    Attributes:
        time_limit: the most steps of an episode, where there is no `max_cycles`.
        out_of_time: whether the termination of an agent, which it also takes, is a time limit.
        simultaneous: its agents are meant to act at once, whatever they could see in mid-cycle.
        broken_state: its `state()` cannot be relied on.
        counts: its float32 images hold small whole numbers.
        needs_render_mode: it draws what its agents observe only if it has a `render_mode`.
    """

    time_limit: Callable[[Any], int | None] = lambda core: None
    out_of_time: Callable[[Any, Any], bool] | None = None
    simultaneous: bool = False
    broken_state: bool = False
    counts: bool = False
    needs_render_mode: bool = False

    def endings(
        self, environment: Any, terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]
    ) -> tuple[Mapping[Any, Any], Mapping[Any, Any]]:
        """Returns the flags of a step, with each time limit among the truncations."""
        if self.out_of_time is None:
            return terminations, truncations
        core = environment.unwrapped
        late = [x for x, ended in terminations.items() if ended and self.out_of_time(core, x)]
        return (
            {**terminations, **dict.fromkeys(late, False)},
            {**truncations, **dict.fromkeys(late, True)},
        )


def _walker_is_out_of_time(core: Any, agent: str) -> bool:
    # A wrapper may have renamed the agents, or added `__all__`.
    dones = dict(zip(core.possible_agents, core.env.last_dones))
    return core.env.frames >= core.env.max_cycles and not dones.get(agent, all(dones.values()))


def _forager_is_out_of_time(core: Any, agent: str) -> bool:
    return core.current_step >= core._max_episode_steps and core.field.any()


def _warehouse_is_out_of_time(core: Any, agent: str) -> bool:
    clocks = (
        (core._cur_steps, core.max_steps),
        (core._cur_inactive_steps, core.max_inactivity_steps),
    )
    return any(limit and steps >= limit for steps, limit in clocks)


# By package. The first that holds a module counts.
QUIRKS = {
    "gymnasium_robotics.envs.multiagent_mujoco": Quirks(
        time_limit=lambda core: core.single_agent_env.spec.max_episode_steps
    ),
    "lbforaging": Quirks(
        time_limit=lambda core: core._max_episode_steps,
        out_of_time=_forager_is_out_of_time,
    ),
    "mpe2": Quirks(simultaneous=True),
    "pettingzoo.butterfly.cooperative_pong": Quirks(simultaneous=True, needs_render_mode=True),
    "pettingzoo.butterfly.pistonball": Quirks(simultaneous=True, needs_render_mode=True),
    "pettingzoo.butterfly": Quirks(simultaneous=True),
    # Its state() raises once a walker falls. Version 9 ends its time limit with a termination.
    "pettingzoo.sisl.multiwalker": Quirks(
        out_of_time=_walker_is_out_of_time, simultaneous=True, broken_state=True
    ),
    "pettingzoo.sisl.pursuit": Quirks(simultaneous=True, counts=True),
    "rware": Quirks(
        time_limit=lambda core: core.max_steps,
        out_of_time=_warehouse_is_out_of_time,
    ),
}


def quirks_of(cls: type) -> Quirks:
    """A subclass inherits them."""
    for base in cls.__mro__:
        for package, quirks in QUIRKS.items():
            if f"{base.__module__}.".startswith(f"{package}."):
                return quirks
    return Quirks()
