"""Scripted players of `combat`. Each unit decides from its own observation and mask alone.

`python -m tests.environments.combat_players` prints the win rates of docs/tasks.md.
"""

from typing import NamedTuple

import numpy as np

from covey.environments.random_play import random_actions
from covey.environments.tasks.combat import SIGHT
from covey.environments.tasks.combat_scenarios import ARCHER, KINDS, SCENARIOS
from tests.environments.playing import make

STOP, LEFT, RIGHT, DOWN, UP, ATTACK = range(6)


class Units(NamedTuple):
    """What an agent knows of some units, each `[batch, agent, unit]`."""

    seen: np.ndarray
    offset: np.ndarray
    health: np.ndarray
    damage: np.ndarray
    range: np.ndarray


def read(view):
    """Returns what each agent knows of itself, of its allies, and of the enemies."""
    observation = view.observation["agent"]
    batch, agents, _ = observation.shape
    enemies = view.legal["agent"].shape[-1] - ATTACK
    others = observation[..., 5:-enemies].reshape(batch, agents, -1, 7)

    def units(offset, rest):
        health, damage, reach, _ = np.moveaxis(rest[..., 1:] @ np.float32(KINDS), -1, 0)
        return Units(rest[..., 0] > 0, offset, np.round(rest[..., 0] * health), damage, reach)

    teams = (
        units(SIGHT * (x[..., 2] + 1j * x[..., 3]), x[..., 4:])
        for x in np.split(others, [agents - 1], axis=2)
    )
    return units(np.zeros((batch, agents, 1)), observation[..., None, 2:5]), *teams


def along(offset):
    """Returns the move that goes furthest along `offset`, complex `[batch, agent]`."""
    x, y = offset.real, offset.imag
    return np.where(abs(x) >= abs(y), np.where(x < 0, LEFT, RIGHT), np.where(y < 0, DOWN, UP))


def least(values, among):
    return np.where(among, values, np.inf).argmin(axis=-1)


def pick(values, index):
    return np.take_along_axis(values, index[..., None], -1)[..., 0]


def attack_least(view, enemies, rank):
    """Hits the enemy in range of least `rank`, or closes in on the nearest, or heads for +x."""
    in_range = view.legal["agent"][..., ATTACK:]
    approach = along(pick(enemies.offset, least(abs(enemies.offset), enemies.seen)))
    return np.where(in_range.any(axis=-1), ATTACK + least(rank, in_range), approach)


def nearest(view):
    """The enemy's own rule."""
    *_, enemies = read(view)
    return attack_least(view, enemies, abs(enemies.offset))


def focus_fire(view):
    """Hits the enemy in range that has the least health."""
    *_, enemies = read(view)
    return attack_least(view, enemies, enemies.health)


def pull_back(view):
    """Focus fire, but an archer that two more volleys would kill retreats behind a fitter ally."""
    own, allies, enemies = read(view)
    distance = abs(enemies.offset)
    to_allies = abs(enemies.offset[..., None] - allies.offset[..., None, :])
    is_nearest = distance <= np.where(allies.seen[..., None, :], to_allies, np.inf).min(axis=-1)
    threat = enemies.damage * (is_nearest & (distance <= enemies.range + 1))
    in_danger = own.health[..., 0] <= 2 * threat.sum(axis=-1)
    is_archer = own.range[..., 0] == KINDS[ARCHER].range
    retreats = in_danger & is_archer & (allies.health > own.health).any(axis=-1)
    return np.where(retreats, along(-(threat * enemies.offset).sum(axis=-1)), focus_fire(view))


def outcomes(scenario, player, episodes, seed=0):
    """Returns the wins, returns and lengths of one episode in each copy. None plays at random."""
    task, rng = make("combat", episodes, seed, scenario=scenario), np.random.default_rng(seed)
    view, playing, totals = task.reset(), np.ones(episodes, bool), np.zeros((3, episodes))
    while playing.any():
        if player:
            choice = player(view)
            choice = np.where(pick(view.legal["agent"], choice), choice, STOP)
            step = task.step({"agent": choice[..., None].astype(np.int32)})
        else:
            step = task.step(random_actions(task.spec, view, rng))
        totals += playing * np.stack(
            [step.extras["tallies"]["win"], step.reward["agent"][:, 0], playing]
        )
        view, playing = step.view, playing & ~step.over
    return totals


if __name__ == "__main__":
    for player in (None, nearest, focus_fire, pull_back):
        for scenario in SCENARIOS:
            won, earned, length = outcomes(scenario, player, 10_000).mean(axis=1)
            name = player.__name__ if player else "random"
            print(
                f"{name:10} {scenario:6} wins {won:6.1%}, return {earned:4.1f}, {length:.0f} steps"
            )
