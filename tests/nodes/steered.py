"""An environment whose return shows its arguments, and callbacks that steer runs on it."""

import json
import shutil

import gymnasium
import numpy as np

from covey.experiments.callbacks import Callback

LENGTH = 5
SETTINGS = {
    "num_copies": 2,
    "policy_layers": [4],
    "critic_layers": [4],
    "evaluation_episodes": 2,
    "final_episodes": 2,
    "evaluation_period": 100,
    "log_period": 50,
    "show_progress": False,
}
REPLAY = {"batch_size": 8, "updates_per_call": 2, "block_size": 4, "samples_per_insert": 2}
AGENTS = {
    "untrained": {"agent": "ddpg", **REPLAY, "min_replay_size": 10**6},  # It compiles no update.
    "ddpg": {"agent": "ddpg", **REPLAY, "min_replay_size": 40},
    "ppo": {"agent": "ppo", "rollouts": 2, "rollout_length": 7, "policy_minibatches": 1},
}


class Wage(gymnasium.Env):
    """An episode pays `wage`, less `effort` times the actions' mean square."""

    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, wage=10.0, effort=0.0, width=2, api_key=None):
        self.observation_space = gymnasium.spaces.Box(-1, 1, (width,))
        self._wage, self._effort = wage, effort

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._age = 0
        return self._observation(), {}

    def step(self, action):
        self._age += 1
        reward = (self._wage - self._effort * float(action[0]) ** 2) / LENGTH
        return self._observation(), reward, False, self._age == LENGTH, {}

    def _observation(self):
        return self.np_random.uniform(-1, 1, self.observation_space.shape).astype(np.float32)


def values(steps, agent="untrained", **changes):
    """Returns those of a config file."""
    return {"env": f"{__file__}:Wage", "steps": steps, **SETTINGS, **AGENTS[agent], **changes}


def flags(steps, directory, agent="untrained", **changes):
    settings = values(steps, agent, **changes).items()
    return ["train", f"--out={directory}", *(f"--set={k}={json.dumps(x)}" for k, x in settings)]


def named(callback):
    return f"{__file__}:{callback.__name__}"


def calls(directory):
    """Returns what `Raises` has noted."""
    return [*map(json.loads, (directory / "calls").read_text().splitlines())]


class Raises(Callback):
    """Starts at a wage of 1, and raises it by 1 once training has been paid that."""

    def on_start(self, run):
        self._note(run, "start")
        run.change_env_args(wage=1)

    def on_evaluation(self, run):
        run.state["evaluations"] = run.state.get("evaluations", 0) + 1
        self._note(run, "evaluation")
        if (run.directory / "fail").exists():
            run.change_env_args(wage=1000)
            raise ZeroDivisionError("as told")
        if run.training:
            run.change_env_args(wage=run.env_args["wage"] + 1)

    def on_save(self, run):
        self._note(run, "save")
        shutil.copytree(
            run.directory / "snapshots" / "latest",
            run.directory / f"kept-{run.steps}",
            dirs_exist_ok=True,
        )

    def _note(self, run, kind):
        seen = {
            "kind": kind,
            "steps": run.steps,
            "score": run.latest and run.latest.score,
            "trained": run.training.get("mean_return"),
            "wage": run.env_args.get("wage"),
            "evaluations": run.state.get("evaluations"),
        }
        with open(run.directory / "calls", "a") as file:
            file.write(json.dumps(seen) + "\n")


class RaisesToThree(Raises):
    def on_evaluation(self, run):
        if run.training and run.env_args["wage"] == 3:
            self._note(run, "evaluation")
            run.stop("the top wage")
        elif run.env_args["wage"] < 3:
            super().on_evaluation(run)


def stops_at_200(run):
    if run.steps == 200:
        run.stop("that will do")


class StopsAtSave(Callback):
    def on_save(self, run):
        run.state["saves"] = run.state.get("saves", 0) + 1
        run.stop("it is saved")


def widens(run):
    run.change_env_args(width=3)


def lowers_the_wage(run):
    run.change_env_args(wage=2)
