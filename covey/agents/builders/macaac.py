"""Makes the parts of MACAAC from its settings."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from covey.agents.builders.maac import MAACBuilder
from covey.agents.builders.refusals import refusal, require_actions
from covey.agents.registry import DISCRETE
from covey.environments.profile import Profile
from covey.environments.signals import COST_KEY, COSTS
from covey.errors import UsageError, unknown_name
from covey.executors.base import Executor
from covey.executors.episodes import COST
from covey.executors.maac.costs import CostExecutor, blank_costs
from covey.replay.adders import blank_entropy, blank_rows
from covey.settings import fill
from covey.specs import TeamSpec
from covey.trainers.maac.config import MACAACConfig
from covey.trainers.maac.macaac import MACAACTrainer, penalty_critic
from covey.types import Experience

_BELOW_ANY_RETURN = -1e30


class MACAACBuilder(MAACBuilder[MACAACConfig]):
    _trainer_type = MACAACTrainer
    _trails = (COSTS,)

    def resolve(self, profile: Profile, steps: int) -> MACAACConfig:
        require_actions(profile, DISCRETE)
        config = dataclasses.replace(self.config, limits=_limits(self.config.limits, profile))
        if config.cost_estimate == "critic":
            reason = "a penalty critic values a steady cost"
            config = fill(config, reason, discount=0.95, initial_discount=1.0)
        if config.discount is not None:
            config = fill(config, "discount was given", initial_discount=1.0)
        near = round(min(max(1 - 3.75 / (profile.time_limit or math.inf), 0.85), 0.99), 4)
        config = fill(config, "priced costs make the plain sum noisy", initial_discount=near)
        return MAACBuilder.resolve(self.with_config(config), profile, steps)  # type: ignore[arg-type]

    def blank_row(self, spec: TeamSpec) -> Experience:
        costs = blank_costs(spec, len(self.config.limits), self.config.n_step)
        return blank_rows(spec, 1, blank_entropy(spec) | costs)

    def make_executor(self, spec: TeamSpec, *arguments: Any) -> Executor:
        policy, names = self.make_policy(spec), sorted(self.config.limits)
        return CostExecutor(policy, *arguments, names=names)

    def score(self, means: Mapping[str, float]) -> float:
        """Ranks by return within the limits. Those that break one come below, by their excess."""
        limits = self.config.limits.items()
        excess = sum(max(means.get(COST + name, 0) - limit, 0) for name, limit in limits)
        return _BELOW_ANY_RETURN * (1 + excess) if excess else means["mean_return"]

    def _critic_names(self) -> list[str]:
        return [*super()._critic_names(), *map(penalty_critic, range(len(self.config.limits)))]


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
