"""BenchMARL: with its defaults on mpe2's simple_spread, or timed on matched work on VMAS's."""

import argparse
import tempfile
from typing import Any

import numpy as np
import torch
from benchmarl.algorithms import algorithm_config_registry
from benchmarl.environments import PettingZooClass, VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import MlpConfig
from tensordict import TensorDict
from torchrl.envs import ExplorationType, PettingZooWrapper, set_exploration_type

from benchmarks.peers import reporting
from benchmarks.peers.reporting import AGENTS, BATCH, EPISODE, Scorer, rate, report, simple_spread

_COPIES = 128
_ITERATIONS_BETWEEN_SCORES = 2


class Mpe2Spread(PettingZooClass):
    """BenchMARL's own task looks for it in PettingZoo, which no longer has it."""

    def get_env_fun(self, num_envs: int, continuous_actions: bool, seed: int, device: str) -> Any:
        return lambda: PettingZooWrapper(
            simple_spread(continuous_actions), return_state=True, seed=seed, device=device
        )


class Scoring(Callback):
    def on_setup(self) -> None:
        self._score = Scorer(self.experiment.continuous_actions)

    def on_train_end(self, training_td: TensorDict, group: str) -> None:
        if self.experiment.n_iters_performed % _ITERATIONS_BETWEEN_SCORES:
            self._score(self._act, self.experiment.total_frames)

    @torch.no_grad()
    def _act(self, observations: np.ndarray) -> np.ndarray:
        """Takes `[episode, agent, 18]`."""
        team = TensorDict({"observation": observations}, [len(observations), len(AGENTS)])
        with set_exploration_type(ExplorationType.DETERMINISTIC):
            acted = self.experiment.policy(TensorDict({"agent": team}, [len(observations)]))
        return acted["agent", "action"].numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("time", "updates", "steps"))
    parser.add_argument("algorithm", choices=algorithm_config_registry)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--discrete", action="store_true", help="where it could do either")
    options = parser.parse_args()
    config, policy, critic = (x.get_from_yaml() for x in (ExperimentConfig, MlpConfig, MlpConfig))
    config.loggers, config.create_json, config.evaluation, config.render = [], False, False, False
    config.prefer_continuous_actions = not options.discrete
    if options.measure == "time":
        task, callbacks = Mpe2Spread("SIMPLE_SPREAD", {"max_cycles": EPISODE}), [Scoring()]
    else:
        task, callbacks = VmasTask.SIMPLE_SPREAD.get_from_yaml(), []
        task.config["max_steps"], config.max_n_frames = EPISODE, 10**9
        policy.num_cells, critic.num_cells = reporting.POLICY_LAYERS, reporting.CRITIC_LAYERS
        config.off_policy_train_batch_size = config.on_policy_minibatch_size = BATCH
        for kind in ("on_policy", "off_policy"):
            setattr(config, f"{kind}_n_envs_per_worker", _COPIES)
            setattr(config, f"{kind}_collected_frames_per_batch", _COPIES * EPISODE)
    with tempfile.TemporaryDirectory() as config.save_folder:
        algorithm = algorithm_config_registry[options.algorithm].get_from_yaml()
        experiment = Experiment(task, algorithm, policy, options.seed, config, critic, callbacks)
        if options.measure == "time":
            experiment.run()
        else:
            _time(experiment, options.measure)


def _time(experiment: Experiment, measure: str) -> None:
    """Reports the rate with one thread or with two, whichever is higher."""
    batches, (group,) = iter(experiment.collector), experiment.group_map

    def update() -> int:
        experiment._optimizer_loop(group)  # What `run` repeats: a sample, the losses and Adam.
        return 1

    if measure == "updates":
        rows = next(batches).exclude(*experiment._get_excluded_keys(group))
        rows = experiment.algorithm.process_batch(group, rows)
        experiment.replay_buffers[group].extend(rows.reshape(-1))
    rates = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        rates.append(rate(update if measure == "updates" else lambda: next(batches).numel()))
    report(rate=max(rates))


if __name__ == "__main__":
    main()
