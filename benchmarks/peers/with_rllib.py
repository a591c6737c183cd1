"""RLlib's PPO with its defaults on mpe2's simple_spread. The agents share one policy."""

import argparse
import functools
import itertools

import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import Columns
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import register_env

from benchmarks.peers.reporting import Scorer, simple_spread

_ITERATIONS_BETWEEN_SCORES = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--continuous", action="store_true")
    options = parser.parse_args()
    ray.init(include_dashboard=False)
    register_env("spread", lambda _: ParallelPettingZooEnv(simple_spread(options.continuous)))
    config = (
        PPOConfig()
        .environment("spread")
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .debugging(seed=options.seed)
    )
    algorithm, score = config.build_algo(), Scorer(options.continuous)
    act = functools.partial(_act, algorithm.get_module("shared"), options.continuous)
    for iteration in itertools.count(1):
        steps = algorithm.train()["num_env_steps_sampled_lifetime"]
        if not iteration % _ITERATIONS_BETWEEN_SCORES:
            score(act, int(steps))


def _act(module: RLModule, continuous: bool, observations: np.ndarray) -> np.ndarray:
    """Maps `[episode, agent, 18]` to the likeliest actions. RLlib's numbers span -1 to 1."""
    rows = torch.from_numpy(observations.reshape(-1, observations.shape[-1]))
    outputs = module.forward_inference({Columns.OBS: rows})[Columns.ACTION_DIST_INPUTS].numpy()
    outputs = outputs.reshape(*observations.shape[:2], -1)
    if continuous:
        return np.clip((np.split(outputs, 2, axis=-1)[0] + 1) / 2, 0, 1)
    return outputs.argmax(axis=-1)


if __name__ == "__main__":
    main()
