"""Makes the parts of MACAAC from its settings."""

import math
from typing import Any

from covey.agents.builders.limits import with_limits_checked
from covey.agents.builders.maac import MAACBuilder
from covey.agents.builders.refusals import require_actions
from covey.agents.registry import DISCRETE
from covey.environments.profile import Profile
from covey.executors.base import Executor
from covey.executors.costs import blank_costs
from covey.replay.adders import blank_entropy, blank_rows
from covey.settings import fill
from covey.specs import TeamSpec
from covey.trainers.maac.config import MACAACConfig
from covey.trainers.maac.macaac import MACAACTrainer, penalty_critic
from covey.types import Experience


class MACAACBuilder(MAACBuilder[MACAACConfig]):
    _trainer_type = MACAACTrainer

    def resolve(self, profile: Profile, steps: int) -> MACAACConfig:
        require_actions(profile, DISCRETE)
        config = with_limits_checked(self.config, profile, steps)
        if config.cost_estimate == "critic":
            reason = "a penalty critic values a steady cost"
            config = fill(config, reason, discount=0.95, initial_discount=1.0)
        if config.discount is not None:
            config = fill(config, "discount was given", initial_discount=1.0)
        near = round(min(max(1 - 3.75 / (profile.time_limit or math.inf), 0.85), 0.99), 4)
        config = fill(config, "priced costs make the plain sum noisy", initial_discount=near)
        return MAACBuilder.resolve(self.with_config(config), profile, steps)  # type: ignore[arg-type]

    def blank_row(self, spec: TeamSpec) -> Experience:
        costs = blank_costs(spec, len(self.limits), 1, self.config.n_step)
        return blank_rows(spec, 1, blank_entropy(spec) | costs)

    def make_executor(self, spec: TeamSpec, *arguments: Any) -> Executor:
        return super().make_executor(spec, *arguments).count_costs(self.limits)

    def _critic_names(self) -> list[str]:
        return [*super()._critic_names(), *map(penalty_critic, range(len(self.config.limits)))]
