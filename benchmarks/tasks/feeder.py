"""Power distribution: four homes with batteries, through a day of half hours."""

import numpy as np
from gymnasium import spaces

from benchmarks.tasks.trade import Trade

_HOMES = 4
_BATTERY_KWH, _INVERTER_KW, _EFFICIENCY = 13.5, 5.0, 0.95
_FEEDER_KW, _EUROS_PER_EXCESS_KW = 14.0, 0.05
_STEP_HOURS = 0.5
_NIGHT, _DAY, _PEAK, _EXPORT = 90.0, 220.0, 420.0, 40.0  # Euros for a MWh.


class Feeder(Trade):
    """A home pays its own bill in euros, and each is fined while the feeder is overloaded.

    It reads the hour, the tariff, its stored kWh, its kW of demand less sun, and the feeder's kW.
    It sets the kW that go into its battery.
    """

    possible_agents = tuple(f"home_{n}" for n in range(_HOMES))
    readings, length = 5, 48
    control = spaces.Box(-_INVERTER_KW, _INVERTER_KW, (1,), np.float32)

    def _start(self) -> None:
        self._stored = self.rng.uniform(0, 2, _HOMES)
        self._noon_sun_kw, self._feeder_kw = self.rng.uniform(0, 1.5), 0.0

    def _read(self) -> tuple[np.ndarray | float, ...]:
        hour = self.t * _STEP_HOURS
        self._tariff = _NIGHT if hour < 6 else _PEAK if 17 <= hour < 21 else _DAY
        use = 0.6 + 2.2 * np.exp(-0.2 * (hour - 19) ** 2) + self.rng.normal(0, 0.15, _HOMES)
        self._demand = use - self._noon_sun_kw * max(-np.cos(np.pi * hour / 12), 0)
        return hour, self._tariff, self._stored, self._demand, self._feeder_kw

    def _advance(self, actions: np.ndarray) -> np.ndarray:
        asked = actions * _STEP_HOURS * np.where(actions > 0, _EFFICIENCY, 1 / _EFFICIENCY)
        gained = np.clip(asked, -self._stored, _BATTERY_KWH - self._stored)
        self._stored = self._stored + gained
        drawn = gained / np.where(gained > 0, _EFFICIENCY, 1 / _EFFICIENCY)
        metered = drawn + self._demand * _STEP_HOURS
        self._feeder_kw = metered.sum() / _STEP_HOURS
        fine = _EUROS_PER_EXCESS_KW * max(abs(self._feeder_kw) - _FEEDER_KW, 0)
        return -metered * np.where(metered > 0, self._tariff, _EXPORT) / 1000 - fine

    @staticmethod
    def rule(observation: np.ndarray) -> np.ndarray:
        """Charges overnight, stores spare sun, and runs the home from the evening on."""
        hour, _, stored, demand, _ = observation
        off_grid = hour >= 17 or demand < 0 or stored > 11
        return np.array([2.2 if hour < 6 else -demand * off_grid], np.float32)
