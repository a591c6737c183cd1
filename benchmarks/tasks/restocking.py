"""Retail: three shops order fresh milk from one dairy, every morning for four weeks."""

import numpy as np
from gymnasium import spaces

from benchmarks.tasks.trade import Trade

_USUAL_LITRES = np.array([12.0, 16.0, 20.0])  # Each shop's mean demand in a day.
_WEEK = np.array([0.7, 0.7, 0.8, 1.0, 1.5, 1.9, 0.4])  # From Monday.
_SHELF_DAYS, _LEAD_DAYS = 3, 2
_CRATE_LITRES, _MOST_CRATES, _VAN_CRATES = 6, 7, 12
_COST, _PRICE, _EUROS_PER_EXCESS_CRATE = 0.9, 1.5, 1.5
_DAYS_OF_COVER = 3.5  # The best of 2.5, 2.75, ... 4.


class Restocking(Trade):
    """A shop pays for an order at once, and sells it from two days later. Rewards are euros.

    It reads the weekday, its mean demand, the litres that it has with one, two and three days
    left, and those due tomorrow. It picks how many crates to order. Customers
    take the oldest milk, and go elsewhere if there is none. All share the cost of a second van.
    """

    possible_agents = tuple(f"shop_{n}" for n in range(len(_USUAL_LITRES)))
    readings, length = 2 + _SHELF_DAYS + _LEAD_DAYS - 1, 28
    control = spaces.Discrete(_MOST_CRATES + 1)

    def _start(self) -> None:
        self._first_day = self.rng.integers(len(_WEEK))
        # By shop, oldest first: the shelf, and then what is on its way.
        self._litres = np.zeros((len(_USUAL_LITRES), _SHELF_DAYS + _LEAD_DAYS - 1))
        self._litres[:, -_LEAD_DAYS:] = _USUAL_LITRES[:, None]

    def _read(self) -> tuple[np.ndarray | float, ...]:
        self._weekday = (self._first_day + self.t) % len(_WEEK)
        return self._weekday, _USUAL_LITRES, *self._litres.T

    def _advance(self, actions: np.ndarray) -> np.ndarray:
        demand = self.rng.poisson(_USUAL_LITRES * _WEEK[self._weekday])
        shelf, ordered = self._litres[:, :_SHELF_DAYS], _CRATE_LITRES * actions
        sold = np.clip(demand[:, None] - (shelf.cumsum(axis=1) - shelf), 0, shelf)
        shelf -= sold
        self._litres = np.column_stack([self._litres[:, 1:], ordered])
        van = _EUROS_PER_EXCESS_CRATE * max(actions.sum() - _VAN_CRATES, 0) / len(actions)
        return _PRICE * sold.sum(axis=1) - _COST * ordered - van

    @staticmethod
    def rule(observation: np.ndarray) -> int:
        """Orders up to a par level, counting the shelf and what is on its way."""
        _, usual, *litres = observation
        crates = round((_DAYS_OF_COVER * usual - sum(litres)) / _CRATE_LITRES)
        return min(max(crates, 0), _MOST_CRATES)
