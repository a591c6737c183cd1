"""The map of `combat`, its kinds of unit, and who meets whom."""

from typing import NamedTuple


class Kind(NamedTuple):
    """`damage` and `speed` are for one step. Health and damage are whole, so sums are exact."""

    health: int
    damage: int
    range: float
    speed: float


class Scenario(NamedTuple):
    """Each team is its units' places in `KINDS`."""

    allies: tuple[int, ...]
    enemies: tuple[int, ...]
    time_limit: int


EXTENT = 12  # The map is the square from -EXTENT to EXTENT.
ARCHER, GUARD = range(2)
# A small change here can move the win rates far. tests/environments/combat_players.py prints them.
KINDS = (
    Kind(health=60, damage=5, range=6, speed=1),
    Kind(health=150, damage=6, range=2, speed=0.75),
)


def _team(archers: int, guards: int) -> tuple[int, ...]:
    return (ARCHER,) * archers + (GUARD,) * guards


SCENARIOS = {
    "easy": Scenario(_team(2, 1), _team(2, 1), time_limit=60),
    "medium": Scenario(_team(3, 2), _team(3, 2), time_limit=80),
    "hard": Scenario(_team(3, 2), _team(3, 3), time_limit=100),
}
