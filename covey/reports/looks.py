"""Gives a method the same colour and marker in every figure, as far as they stay distinct."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from matplotlib import colors

from covey.errors import UsageError
from covey.evaluation.players import RANDOM

# Six of Okabe and Ito's, and four that stay as far from all others in each kind of colour
# blindness. With each go the agents that have it, which are seldom compared with each other.
PALETTE = {
    "#0072b2": ("mad4pg", "trpo", "mfq"),
    "#e69f00": ("mappo", "td3"),
    "#009e73": ("maddpg", "a2c", "qplex"),
    "#d55e00": ("qmix", "matd3", "hatrpo"),
    "#cc79a7": ("ppo", "pic"),
    "#56b4e9": ("vdn", "masac", "sac", "mat"),
    "#785ef0": ("iql", "happo", "ddpg"),
    "#bd1f01": ("facmac", "wqmix", "maac", "vpg"),
    "#ddcc77": ("d4pg", "maa2c", "lica", "macaac", "multi-explore"),
    "#663333": ("coma", "refer", "maac-medium", "nfsp"),
}

_MARKERS = "osD^v<>PX*"
_OF_AGENT = {agent: index for index, agents in enumerate(PALETTE.values()) for agent in agents}
_DOTTED = 1.0, 1.6
_DASHES = (4.0, 2.0), (6.0, 1.6, 1.0, 1.6), (9.0, 2.5), (5.0, 1.4, 1.0, 1.4, 1.0, 1.4)
_GREYS = "#000000", "#808080"


class Look(NamedTuple):
    """A method has a marker, and a baseline has dashes."""

    colour: str
    marker: str = ""
    dashes: tuple[float, ...] = ()

    @property
    def line(self) -> dict[str, Any]:
        style = (0, self.dashes) if self.dashes else "-"
        return {"color": self.colour, "marker": self.marker, "linestyle": style}


def checked_colour(name: str, colour: str) -> str:
    if not colors.is_color_like(colour) or colors.to_rgba(colour)[3] < 1:
        raise UsageError(
            f"the colour of {name} is {colour!r}. Give a name such as teal, or one like #0072b2."
        )
    return colors.to_hex(colour)


def of_methods(
    keys: Mapping[str, str], chosen: Mapping[str, str]
) -> tuple[dict[str, Look], list[str]]:
    """Returns their looks, and the labels of those whose usual colour another has.

    Args:
        keys: by label, the name that decides its look.
        chosen: by label, the colours that the user has set.
    """
    palette, size = [*PALETTE], len(PALETTE)
    wishes = {label: _preferences(key, size, _OF_AGENT.get(key)) for label, key in keys.items()}
    waiting = sorted(
        keys.keys() - chosen.keys(), key=lambda x: (keys[x] not in _OF_AGENT, keys[x], x)
    )
    looks = {x: Look(chosen[x], _MARKERS[wishes[x][0]]) for x in keys.keys() & chosen.keys()}
    taken, lap = {palette.index(x) for x in chosen.values() if x in palette}, 0
    while waiting:  # Once the colours are used up, they come again with other markers.
        places = _shared_out({label: wishes[label] for label in waiting}, taken)
        looks |= {k: Look(palette[x], _MARKERS[(x + lap) % size]) for k, x in places.items()}
        waiting, taken, lap = [x for x in waiting if x not in places], set(), lap + 1
    moved = [x for x in keys if x not in chosen and looks[x].colour != palette[wishes[x][0]]]
    return looks, moved


def of_baselines(keys: Mapping[str, str], chosen: Mapping[str, str]) -> dict[str, Look]:
    """Takes what `of_methods` does. Random play is dotted, and the others are dashed."""
    looks = {k: Look(_GREYS[1], dashes=_DOTTED) for k, key in keys.items() if key == RANDOM}
    lap = 0
    while waiting := sorted(keys.keys() - looks.keys(), key=lambda label: (keys[label], label)):
        places = _shared_out({x: _preferences(keys[x], len(_DASHES)) for x in waiting}, set())
        looks |= {k: Look(_GREYS[lap % 2], dashes=_DASHES[x]) for k, x in places.items()}
        lap += 1
    return {k: x._replace(colour=chosen.get(k, x.colour)) for k, x in looks.items()}


def _preferences(key: str, count: int, first: int | None = None) -> list[int]:
    """Returns all places, in an order that only the key decides."""

    def rank(place: int) -> tuple[bool, bytes]:
        return place != first, hashlib.sha256(ascii((key, place)).encode()).digest()

    return sorted(range(count), key=rank)


def _shared_out(wishes: Mapping[str, list[int]], taken: set[int]) -> dict[str, int]:
    """All first wishes come before any second, so one that gives way displaces no other."""
    places: dict[str, int] = {}
    for wished in zip(*wishes.values(), strict=True):
        for label, place in zip(wishes, wished, strict=True):
            if label not in places and place not in {*taken, *places.values()}:
                places[label] = place
    return places
