"""Environments for a Python that has NumPy and nothing else of Covey's, from 3.9 on."""

import ctypes
import importlib.util
import sys

import numpy as np

assert not importlib.util.find_spec("tensorflow"), "this must not run beside Covey"

_SHARED = {}


class Skirmish:
    """Two units each earn the team 1 for naming their bit. It has SMAC's methods."""

    def __init__(self, length=5, fails="", table=None):
        self.length, self.fails, self.table = length, fails, table

    def get_env_info(self):
        return {"n_agents": 2, "n_actions": 3, "obs_shape": 1, "episode_limit": self.length}

    def get_obs(self):
        return self.bits[:, None]

    def get_avail_actions(self):
        return [[1, 1, 0]] * 2

    def reset(self, seed=None):
        if seed is not None:
            np.random.seed(seed)  # noqa: NPY002 - each copy must get its own stream of it.
        self.time, self.bits = 0, np.random.randint(2, size=2)  # noqa: NPY002

    def step(self, actions):
        if self.fails == "raises":
            raise KeyError("the simulator's own words")
        if self.fails == "crashes":
            ctypes.string_at(0)
        reward = np.sum(self.bits == actions)
        self.time, self.bits = self.time + 1, np.random.randint(2, size=2)  # noqa: NPY002
        info = {"minor": sys.version_info.minor, "table": np.sum(self.table or 0)}
        return reward, self.time >= self.length, info

    def render(self):
        return np.full((8, 8, 3), 40 * self.time, np.uint8)


class OneWorld(Skirmish):
    """All its copies in a process share their bits."""

    bits = property(lambda self: _SHARED["bits"], lambda self, bits: _SHARED.update(bits=bits))
