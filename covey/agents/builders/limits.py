"""Checks cost limits against an environment, and ranks evaluations by them."""

import dataclasses
from collections.abc import Mapping
from typing import TypeVar

from covey.agents.builders.refusals import refusal
from covey.environments.profile import Profile
from covey.environments.signals import COST_KEY
from covey.errors import UsageError, unknown_name
from covey.executors.episodes import COST
from covey.settings import fill
from covey.trainers.config import LimitsConfig

C = TypeVar("C", bound=LimitsConfig)

_BELOW_ANY_RETURN = -1e30
_USUAL_EPISODE = 200  # Steps, where no time limit is known.
_USUAL_GAIN, _USUAL_COPIES = 60.0, 25


def with_limits_checked(config: C, profile: Profile, steps: int) -> C:
    if not config.has_limits:
        return fill(config, cost_window=200, integral_gain=_USUAL_GAIN)
    episodes = steps // (profile.time_limit or _USUAL_EPISODE)
    window = min(max(episodes // 40, 5), 200)
    config = fill(config, "prices must follow the policy closely", cost_window=window)
    # The copies' episodes end together, and a price that outruns that news makes the cost swing.
    gain = min(max(episodes / _USUAL_COPIES, _USUAL_GAIN / 3), _USUAL_GAIN)
    config = fill(config, f"about {episodes:,} episodes show the costs", integral_gain=gain)
    return dataclasses.replace(config, limits=_limits(config.limits, profile))


def score_within(limits: Mapping[str, float], means: Mapping[str, float]) -> float:
    """Ranks by return within the limits. Those that break one come below, by their excess."""
    excess = sum(max(means.get(COST + name, 0) - limit, 0) for name, limit in limits.items())
    return _BELOW_ANY_RETURN * (1 + excess) if excess else means["mean_return"]


def _limits(given: Mapping[str, float], profile: Profile) -> dict[str, float]:
    if not profile.costs:
        raise refusal(
            profile,
            "the environment reports no costs. At every step, put them in an agent's info, as "
            f'infos[agent]["{COST_KEY}"] = {{"collision": 0.0}}, and give each a limit for a mean '
            "episode with --set 'limits={collision=2}'.",
        )
    if not (limits := dict(given or profile.cost_limits)):
        raise UsageError(
            f"the environment reports the costs {', '.join(profile.costs)}, and none has a limit. "
            f"Give the most that a mean episode may incur: --set 'limits={{{profile.costs[0]}=2}}'."
        )
    for name in limits:
        if name not in profile.costs:
            unknown = unknown_name("cost", name, profile.costs)
            raise UsageError(f"{unknown} Report a cost at every step, as 0 where there is none.")
    return limits
