"""Times Covey's learners and collectors on the work that docs/performance.md gives the peers.

python benchmarks/throughput.py --json
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.rig import rate, rig
from covey.agents.registry import AGENTS, CONTINUOUS
from covey.environments.adapters.libraries import pettingzoo_factory
from covey.runs.config_file import value_text

_MATCHED = {
    "env": "spread",
    "batch_size": 256,
    "critic_body": "mlp",
    "policy_layers": [64, 64],
    "critic_layers": [128, 128],
}
_LEARNERS: dict[str, dict[str, Any]] = {
    "mad4pg": {"agent": "mad4pg", "critic": "centralised", "atoms": 51},
    "maddpg": {"agent": "maddpg", "critic": "team", "atoms": 1},
}
_DISCRETE = {"env": "spread", "env_args": {"continuous_actions": False}}
# One-step rows, plain utilities, and linear hypernetworks, as BenchMARL's QMIX has.
_QMIX = _DISCRETE | {
    "agent": "qmix",
    "batch_size": 256,
    "policy_layers": [64, 64],
    "sequence_length": 1,
    "hypernetwork_width": 0,
    "policy_layer_norm": False,
    "dueling": False,
}
_MASAC = _MATCHED | {"agent": "masac", "critic": "team", "critic_layer_norm": False}
# One value for the team, and 32 passes over 1,280 steps in minibatches of 256, as BenchMARL makes.
_PASSES, _MINIBATCHES = 32, 5
_MAPPO = {
    "agent": "mappo",
    "env": "spread",
    "critic": "team",
    "rollouts": 40,
    "rollout_length": 32,
    **dict.fromkeys(["policy_epochs", "critic_epochs"], _PASSES),
    **dict.fromkeys(["policy_minibatches", "critic_minibatches"], _MINIBATCHES),
}
# Each with the steps of Adam that one of its updates makes.
_BESIDE_BENCHMARL = (_QMIX, 1), (_MASAC, 1), (_MAPPO, _PASSES * _MINIBATCHES)
_MPE2 = {"env": "pettingzoo:mpe2/simple_spread", "env_args": {"continuous_actions": True}}
TASKS = {"macaac": "constrained_navigation", "multi-explore": "treasure_grid"}
_AGENTS, _OBSERVATION, _ACTION = 3, 18, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", action="store_true", help="print one object")
    parser.add_argument("--seconds", type=float, default=8, help="of each main measurement")
    parser.add_argument("--threads", type=int, default=1, help="the setting of that name")
    parser.add_argument("--matched-only", action="store_true", help="leave out the other agents")
    options = parser.parse_args()
    figures = dict(_matched(options.seconds, options.threads))
    if not options.matched_only:
        figures["default_updates"] = dict(_every_agent(options.seconds / 4))
    print(json.dumps(figures, indent=None if options.json else 2))


def task_of(agent: str) -> dict[str, Any]:
    """Returns `spread` with actions that the agent serves, or else the task that it needs."""
    entry = AGENTS[agent]
    arguments = {} if entry.needs else {"continuous_actions": CONTINUOUS in entry.actions}
    return {"env": TASKS.get(agent, "spread"), "env_args": arguments}


def _matched(seconds: float, threads: int) -> Iterator[tuple[str, Any]]:
    yield "first_update_s", _first_update_seconds()
    for name, values in _LEARNERS.items():
        with rig(**_MATCHED, **values, threads=threads) as parts:
            updates = parts.updates_per_second(seconds)
        yield f"{name}_updates_per_s", updates
        yield "matmul_gflops", (peak := _matmul_rate(seconds / 4)) / 1e9
        yield f"{name}_matmul_share", updates * _operations(values) / peak
    for values, steps in _BESIDE_BENCHMARL:
        with rig(**values, threads=threads) as parts:
            yield f"{values['agent']}_updates_per_s", steps * parts.updates_per_second(seconds)
    with rig(agent="mad4pg", env="spread", num_copies=128) as parts:
        yield "builtin_steps_per_s", rate(lambda: parts.collect(25), seconds)
    for key, workers in (("mpe2_steps_per_s", "auto"), ("mpe2_one_process_steps_per_s", 0)):
        with rig(agent="mad4pg", **_MPE2, env_workers=workers) as parts:
            yield key, rate(lambda: parts.collect(25), seconds)
    yield "mpe2_bare_steps_per_s", _bare_rate(seconds)


def _every_agent(seconds: float) -> Iterator[tuple[str, dict[str, float]]]:
    """With default settings. An on-policy update is a whole iteration, with all its epochs."""
    for name in AGENTS:
        with rig(agent=name, **task_of(name)) as parts:
            steps = parts.table.batch_size * parts.table.steps_per_row
            yield name, {"per_s": parts.updates_per_second(seconds), "steps_in_each": steps}


def _first_update_seconds() -> float:
    """From the command's start until its first losses are in trainer.csv."""
    values = _MATCHED | _LEARNERS["mad4pg"] | {"min_replay_size": 1000, "log_period": 100}
    flags = [f"--set={key}={value_text(value)}" for key, value in values.items()]
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "covey", "train", *flags, "--out", out]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while not Path(out, "metrics/trainer.csv").exists():
                if run.poll() is not None:
                    sys.exit(f"{command} failed")
                time.sleep(0.02)
            seconds = time.perf_counter() - started
            run.terminate()
    return seconds


def _bare_rate(seconds: float) -> float:
    environment = pettingzoo_factory("mpe2/simple_spread")(**_MPE2["env_args"])
    samples = np.random.default_rng(0).random((25, _AGENTS, _ACTION), np.float32)
    actions = [dict(zip(environment.possible_agents, each, strict=True)) for each in samples]

    def episode() -> int:
        environment.reset()
        return len([environment.step(each) for each in actions])

    return rate(episode, seconds)


def _matmul_rate(seconds: float) -> float:
    """Returns operations a second on large matrices, with the learner's threads."""
    import tensorflow as tf

    matrix = tf.random.normal([1024, 1024])
    return rate(lambda: 2 * 1024 * (matrix @ matrix).numpy().size, seconds)


def _operations(learner: dict[str, Any]) -> float:
    """Counts the multiplications and additions of one update's matrix products."""

    def weights(*sizes: int) -> list[int]:
        return [inputs * outputs for inputs, outputs in itertools.pairwise(sizes)]

    critics = 1 if learner["critic"] == "team" else _AGENTS
    inputs = _AGENTS * (_OBSERVATION + _ACTION + 1) + (critics if critics > 1 else 0)
    policy = weights(_OBSERVATION + _AGENTS, *_MATCHED["policy_layers"], _ACTION)
    critic = weights(inputs, *_MATCHED["critic_layers"], learner["atoms"])
    # Each runs for the target, and forwards and twice backwards for its loss, which needs no
    # gradient of the inputs. The critic also runs forwards and backwards for dQ/da.
    per_row = _AGENTS * (4 * sum(policy) - policy[0]) + critics * (6 * sum(critic) - critic[0])
    return 2.0 * _MATCHED["batch_size"] * per_row


if __name__ == "__main__":
    main()
