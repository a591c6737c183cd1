"""Adds the runs that a folder lacks: `python -m tests.stored.make tests/stored/version-N [RUN...]`.

Run it at the commit that released format N, on Python 3.10, so that both TensorFlows can read what
it writes. It replaces no run.
"""

import contextlib
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import tree

from covey.agents import registry
from covey.cli.main import main
from covey.environments.random_play import random_actions
from covey.environments.registry import EnvironmentSource
from covey.runs.snapshots import Snapshot
from covey.settings import fields_of

_TINY = {
    **dict.fromkeys(["policy_layers", "critic_layers", "state_layers", "classifier_layers"], 4),
    **dict.fromkeys(["attention_width", "head_width", "memory_size", "mixing_width"], 4),
    "atoms": 5,
    "batch_size": 8,
    "updates_per_call": 2,
    "min_replay_size": 20,
    "samples_per_insert": 2,
    "replay_size": 1000,
    "rollouts": 4,
    "rollout_length": 5,
    "hypernetwork_width": 4,
    "cell_table_size": 11,
    "kinds": "minimum,covering",
    "policy_epochs": 1,
    "critic_epochs": 1,
    "policy_minibatches": 1,
    "critic_minibatches": 1,
    "filter_warm_up": 2,
    "selector_episodes": 1,
    "label_steps": 1,
}
_CUES = "--env=tests.stored.named:Cues"
_CONTINUOUS = _CUES, "--env-arg=continuous=true"
_LIMITS = "--set=limits={cost=1}"
_SCALAR = "--set=atoms=1"
_SIDES = '--env-arg=agents=["red_0","red_1","blue_0"]'
_LABELS = _CUES, "--set=labels={cue=3}", "--set=label_replay_size=100"
_NAMESAKES = "--set=network_factory=tests.stored.named:make_namesakes"
_SMALL_BLUE = [
    f"--set=blue.{key}={_TINY[key]}"
    for key in (
        "policy_layers",
        "critic_layers",
        "batch_size",
        "updates_per_call",
        "min_replay_size",
        "samples_per_insert",
    )
]
_OPPONENT = Path("/runs/opponent")  # The run keeps this path, so it is nobody's in particular.

RUNS = {
    "mad4pg": ("mad4pg", "--env=spread", "--env-arg=N=2"),
    "images": ("maddpg", _CUES, "--env-arg=image=[9,11,3]"),
    "images_on_policy": ("ppo", _CUES, "--env-arg=image=[1,21,21]"),
    "other_alphabet": ("ppo", _CUES, '--env-arg=agents=["猫_0","猫_1","犬_0"]'),
    "tuple_team": ("ppo", "--env=tests.stored.named:UnlikePair"),
    "maddpg": ("maddpg", _CUES, _SIDES),
    "d4pg": ("d4pg", *_CONTINUOUS, "--set=parameter_noise=0.2"),
    "ddpg": ("ddpg", "--env=gymnasium:Pendulum-v1", "--env-arg=max_episode_steps=10"),
    "pic": ("pic", *_CONTINUOUS),
    "refer": ("refer", *_CONTINUOUS),
    "maac": ("maac", _CUES),
    "maac-medium": ("maac-medium", _CUES, "--set=fault_filter=true"),
    "macaac": ("macaac", _CUES, _LIMITS),
    "multi-explore": ("multi-explore", _CUES),
    "vpg": ("vpg", _CUES),
    "ppo": ("ppo", *_CONTINUOUS),
    "trpo": ("trpo", _CUES),
    "mappo": ("mappo", *_CONTINUOUS),
    "coma": ("coma", _CUES),
    "lica": ("lica", _CUES),
    "iql": ("iql", _CUES, _SIDES),
    "vdn": ("vdn", _CUES),
    "qmix": ("qmix", _CUES),
    "wqmix": ("wqmix", _CUES, "--set=recurrent=true"),
    "qplex": ("qplex", _CUES, "--set=advantage_heads=2", "--set=advantage_layers=4"),
    "mfq": ("mfq", _CUES),
    "td3": ("td3", *_CONTINUOUS, _SCALAR),
    "matd3": ("matd3", *_CONTINUOUS, _SCALAR),
    "facmac": ("facmac", _CUES, _SIDES, _SCALAR),
    "sac": ("sac", _CUES),
    "masac": ("masac", *_CONTINUOUS, _LIMITS),
    "a2c": ("a2c", _CUES),
    "maa2c": ("maa2c", *_CONTINUOUS, _LIMITS),
    "happo": ("happo", _CUES, _SIDES),
    "hatrpo": ("hatrpo", *_CONTINUOUS),
    "mat": ("mat", _CUES, _SIDES),
    "nfsp": ("nfsp", "--env=openspiel:kuhn_poker", "--set=anticipatory=0.5", "--set=pool_size=2"),
    "self_play": ("ppo", "--env=pettingzoo:classic/connect_four", "--set=pool_size=2"),
    "learners": ("ppo", _CUES, _SIDES, "--learner=blue=ddpg", *_SMALL_BLUE),
    "prioritised": ("vdn", _CUES, "--set=prioritised=true", "--set=repeatable=true"),
    "recurrent": ("mad4pg", *_CONTINUOUS, "--set=recurrent=true"),  # It ends before any update.
    "recurrent_trained": ("mad4pg", *_CONTINUOUS, "--set=recurrent=true", "--steps=200"),
    "repeatable": ("ddpg", *_CONTINUOUS, "--set=repeatable=true"),
    "unshared": ("maddpg", *_CONTINUOUS, "--set=shared_weights=false"),
    "frozen": ("ppo", _CUES, _SIDES, f"--freeze=blue={_OPPONENT}"),
    "auxiliary_head": ("ppo", *_LABELS, "--set=auxiliary=head", "--set=label_replay=true"),
    "auxiliary_classifiers": ("ppo", *_LABELS, "--set=auxiliary=classifiers"),
    "own_network": ("ddpg", _CUES, "--set=network_factory=tests.stored.named:make_network"),
    "namesakes_on_policy": ("ppo", *_CONTINUOUS, _NAMESAKES, "--set=shared_weights=false"),
    "namesakes_attention": ("maac", _CUES, _SIDES, _NAMESAKES),
    "keras": ("lica", _CUES, "--set=network_factory=tests.stored.named:make_keras"),
    "refer_targets": ("refer", *_CONTINUOUS, "--set=target_update_period=3"),
    "multi-explore_copies": ("multi-explore", _CUES, "--set=target_update_period=3"),
    "stopped_with_queue": (
        "mappo",
        _CUES,
        "--set=rollouts=40",
        "--set=log_period=40",
        "--steps=1e6",
    ),
}


def make(folder, names):
    for name in names or RUNS:
        agent, *flags = RUNS[name]
        if (run := folder / name).exists():
            continue
        known = fields_of(registry.config_type(agent))
        if any("network_factory" in flag for flag in flags):  # It refuses what a factory replaces.
            known = known.keys() - {"policy_layers", "critic_layers"}
        tiny = [f"--set={key}={value}" for key, value in _TINY.items() if key in known]
        tiny += ["--set=sequence_length=2"] * ("double_q" in known)  # So that it gets to train.
        tiny += ["--set=num_copies=2", "--set=evaluation_episodes=2", "--set=evaluation_period=40"]
        with contextlib.ExitStack() as stack:
            if name == "frozen":
                shutil.copytree(folder / "maddpg/snapshots/latest", _OPPONENT)
                stack.callback(os.removedirs, _OPPONENT.parent)
                stack.callback(shutil.rmtree, _OPPONENT)
            if stopped := name == "stopped_with_queue":
                threading.Thread(target=_stop_after_an_update, args=(run,), daemon=True).start()
            status = main(["train", agent, "--steps=60", *tiny, *flags, f"--out={run}"])
        assert status == (128 + signal.SIGTERM if stopped else 0), name
        (run / ".covey-lock").unlink(missing_ok=True)
        _record_actions(run)


def _stop_after_an_update(run):
    rows = run / "metrics/executors.csv"
    while not (rows.exists() and "\n280," in rows.read_text()):  # The update came at 200.
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGTERM)


def _record_actions(run):
    """Keeps `[time, batch, ...]` views, and what each snapshot did in them, beside the run."""
    facts = Snapshot(run).description
    environment = EnvironmentSource(facts.environment, facts.env_args).make(2, seed=0)
    views, rng = [environment.reset()], np.random.default_rng(0)
    for _ in range(6):
        views.append(environment.step(random_actions(environment.spec, views[-1], rng)).view)
    groups = {name: name for name in facts.team.groups}
    views = [[{x: field[x] for x in groups if x in field} for field in view[:4]] for view in views]
    arrays = {f"view/{index}": x for index, x in enumerate(tree.flatten(_stacked(views)))}
    for name in ("latest", "best"):
        act = Snapshot(run / "snapshots" / name).actor(2, groups)
        arrays |= {f"{name}/{group}": x for group, x in _stacked([*map(act, views)]).items()}
    np.savez_compressed(run.with_name(f"{run.name}.npz"), **arrays)


def _stacked(nests):
    return tree.map_structure(lambda *arrays: np.stack(arrays), *nests)


if __name__ == "__main__":
    make(Path(sys.argv[1]), sys.argv[2:])
