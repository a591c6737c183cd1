"""An environment that gets stuck once, in a way that its argument names."""

import concurrent.futures
import contextlib
import ctypes
import os
import subprocess
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np


def sleeping():
    time.sleep(1e6)


def retrying():
    while True:
        with contextlib.suppress(BaseException):
            time.sleep(1e6)


def in_a_thread():
    concurrent.futures.ThreadPoolExecutor().submit(threading.Event().wait).result()


def in_c(library=ctypes.CDLL):
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        library(None).pthread_mutex_lock(mutex)


def holding_the_lock():
    in_c(ctypes.PyDLL)


def with_a_simulator():
    """It does not hang, but fails once the job's signal has ended its simulator."""
    subprocess.run(["sleep", "1000"], check=True)


class Hanging(gymnasium.Env):
    """Where `folder` holds the file "hang", it gets stuck at a step that only training reaches."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, folder, way="sleeping"):
        self._folder, self._way, self._steps = Path(folder), way, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(2, np.float32), {}

    def step(self, action):
        self._steps += 1
        if self._steps == 2501 and (self._folder / "hang").exists():
            (self._folder / "hang").write_text(str(os.getpid()))
            globals()[self._way]()
        return np.ones(2, np.float32), 1.0, False, self._steps % 10 == 0, {}
