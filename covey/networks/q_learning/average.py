"""NFSP's policy."""

from typing import Any

from covey.networks.policy import DecentralisedPolicy
from covey.networks.q_learning.utilities import UtilityPolicy
from covey.specs import TeamSpec

BEST_RESPONSE = "best_response"  # In front of the names of its weights.


class AveragePolicy(DecentralisedPolicy):
    """It carries the best response, which so reaches every executor with it."""

    def __init__(self, spec: TeamSpec, best_response: UtilityPolicy, **arguments: Any) -> None:
        super().__init__(spec, **arguments)
        self.best_response = best_response
