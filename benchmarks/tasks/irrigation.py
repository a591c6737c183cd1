"""Farming: three fields of maize on one well, through a season of four-day turns.

The water balance is that of FAO Irrigation and Drainage Paper 56, and the loss of yield that of 33.
"""

import numpy as np
from gymnasium import spaces

from benchmarks.tasks.trade import Trade

_SOIL_MM = np.array([80.0, 110.0, 140.0])  # The water that each field's roots can reach.
_READILY_AVAILABLE = 0.5  # Of that. Beyond it the crop is stressed.
_TURNS, _MOST_MM = 30, 50.0
_REFERENCE_MM = 20.0  # What grass would evaporate in a turn.
_CROP_COEFFICIENT = np.interp(range(_TURNS + 1), [4, 12, 22, 30], [0.4, 1.2, 1.2, 0.5])
# Each stage's yield response factor, shared among its turns: growth, flowering, filling, ripening.
_SENSITIVITY = np.concatenate([[ky / n] * n for ky, n in ((0.4, 12), (1.5, 4), (0.5, 9), (0.2, 5))])
_FULL_TONNES, _EUROS_PER_TONNE = 12.0, 200.0
_EUROS_PER_MM, _WELL_MM = 2.0, 75.0
_TRIGGER = 0.5  # The textbook's, and the best of 0.3, 0.4, ... 0.7.


class Irrigation(Trade):
    """A field pays for its water at once, and earns at harvest. Figures are euros for a hectare.

    It reads the day, its soil's capacity and deficit in mm, the mm that the crop will use and the
    forecast of rain for this turn, and the tonnes that it can still yield. It sets the mm to pump.
    What all pump beyond the well's capacity costs twice as much, and they share the surcharge.
    """

    possible_agents = tuple(f"field_{n}" for n in range(len(_SOIL_MM)))
    readings, length, terminates = 6, _TURNS, True
    control = spaces.Box(0, _MOST_MM, (1,), np.float32)

    def _start(self) -> None:
        self._deficit = _SOIL_MM * self.rng.uniform(0.1, 0.4, len(_SOIL_MM))
        self._tonnes = np.full(len(_SOIL_MM), _FULL_TONNES)

    def _read(self) -> tuple[np.ndarray | float, ...]:
        self._use = _REFERENCE_MM * _CROP_COEFFICIENT[self.t] * self.rng.uniform(0.75, 1.25)
        self._rain = self.rng.exponential(25) * (self.rng.random() < 0.25)
        forecast = self._rain * self.rng.lognormal(0, 0.4)
        return 4 * self.t, _SOIL_MM, self._deficit, self._use, forecast, self._tonnes

    def _advance(self, actions: np.ndarray) -> np.ndarray:
        deficit = np.maximum(self._deficit - actions - self._rain, 0)  # The rest drains away.
        comfort = np.minimum((1 - deficit / _SOIL_MM) / (1 - _READILY_AVAILABLE), 1)
        self._deficit = np.minimum(deficit + comfort * self._use, _SOIL_MM)
        self._tonnes = self._tonnes * (1 - _SENSITIVITY[self.t] * (1 - comfort))
        charged = actions + max(actions.sum() - _WELL_MM, 0) / len(actions)
        harvest = _EUROS_PER_TONNE * self._tonnes * (self.t == _TURNS - 1)
        return harvest - _EUROS_PER_MM * charged

    @staticmethod
    def rule(observation: np.ndarray) -> np.ndarray:
        """Refills the soil once its readily available water is gone, counting on forecast rain."""
        _, capacity, deficit, _, forecast, _ = observation
        wanted = deficit - forecast
        return np.array([min(wanted, _MOST_MM) * (wanted > _TRIGGER * capacity)], np.float32)
