"""Adds the recordings that are missing: `python -m tests.recorded.make`.

Delete a recording only to change that agent's update on purpose.
"""

import itertools

import numpy as np

from benchmarks.rig import rig
from covey.agents import registry
from covey.environments.spec_files import spec_to_json
from covey.runs.migrations import FORMAT_VERSION
from covey.settings import as_values, fields_of
from tests.recorded import recordings
from tests.stored.named import Cues

_TINY = {
    **dict.fromkeys(["policy_layers", "critic_layers", "state_layers", "classifier_layers"], 3),
    **dict.fromkeys(["head_width", "memory_size", "mixing_width", "hypernetwork_width"], 2),
    **dict.fromkeys(["policy_minibatches", "critic_epochs", "critic_minibatches"], 2),
    "attention_width": 4,
    "atoms": 5,
    "advantage_heads": 2,
    "advantage_layers": 3,
    "batch_size": 8,
    "updates_per_call": 3,
    "rollouts": 4,
    "rollout_length": 4,
    "sequence_length": 3,
    "cell_table_size": 11,
    "kinds": "minimum,covering",
    "label_steps": 2,
    "label_batch_size": 2,
    "filter_warm_up": 2,
    "selector_episodes": 1,
}
_CONTINUOUS = {"env_args": {"continuous": True}}
_LABELS = {"labels": {"cue": 3}}
_LIMITS = {"limits": {"cost": 1}}
_APART = {"shared_weights": False}

# Each agent as it comes, and then the settings that take other paths through its trainer.
CASES = {agent: {"agent": agent} for agent in registry.AGENTS} | {
    name: {"agent": name.partition("_")[0], **settings}
    for name, settings in {
        "refer": _CONTINUOUS,
        "mad4pg": _CONTINUOUS,
        "mappo": _CONTINUOUS,
        "mad4pg_recurrent": {"recurrent": True, "critic": "state", "shuffle_agents": True},
        "maddpg_schedules": _CONTINUOUS
        | _APART
        | {
            "critic": "centralised",
            "policy_period": 2,
            "target_update_period": 2,
            "target_policy": False,
            "policy_on_next_observations": True,
            "dqda_clipping": 0.01,
        },
        "refer_targets": _CONTINUOUS | _APART | {"target_update_period": 2, "annealing_rate": 0.1},
        "maac_sampled": _APART | {"policy_gradient": "sampled", "own_action": "output"},
        "maac-medium_filter": {"fault_filter": True, "filter_tolerance": 100.0, "medium_l2": 0.1},
        "macaac": _LIMITS,
        "macaac_critic": _LIMITS | {"cost_estimate": "critic", "critic_l2": 0.1},
        "multi-explore_copies": {"target_update_period": 2, "extrinsic_head": True},
        "ppo_head": _LABELS | _APART | {"auxiliary": "head", "label_replay": True},
        "ppo_classifiers": _LABELS | {"auxiliary": "classifiers", "recurrent": True},
        "vpg_true_labels": _LABELS
        | _CONTINUOUS
        | {"auxiliary": "classifiers", "true_labels": True, "label_entropy_bonus": 0.3},
        "trpo_head": _LABELS | _CONTINUOUS | {"auxiliary": "head", "label_loss": "advantage"},
        "coma_continuous": _CONTINUOUS | {"advantage": "critic", "baseline_draws": 2},
        **dict.fromkeys(["td3", "facmac"], _CONTINUOUS | {"atoms": 1}),
        **dict.fromkeys(["matd3", "masac"], _CONTINUOUS),
        # An agent's own few steps leave its Fisher matrix so near singular that rounding shows.
        "hatrpo": {"damping": 1.0, "conjugate_gradient_steps": 2},
        "masac_limits": _LIMITS | {"recurrent": True},
        "mat_continuous": _CONTINUOUS | _APART | {"critic_state": True},
        "wqmix_recurrent": _APART | {"recurrent": True, "double_q": False},
        "nfsp": {"anticipatory": 0.5, "reservoir_size": 20},
        "lica_gumbel": _APART | {"gumbel": True, "recurrent": False, "target_update_period": 2},
    }.items()
}


class Mortal(Cues):
    """Two groups, in which one agent terminates early."""

    def __init__(self, continuous=False):
        super().__init__(("red_0", "red_1", "blue_0"), continuous)

    def step(self, actions):
        observations, rewards, terminations, *rest = super().step(actions)
        if self._time == 3:
            terminations["red_1"] = True
            self.agents.remove("red_1")
        return observations, rewards, terminations, *rest


def record(name, values):
    known = fields_of(registry.config_type(values["agent"]))
    tiny = {key: value for key, value in _TINY.items() if key in known}
    common = {"env": f"{__spec__.name}:Mortal", "num_copies": 2, "seed": recordings.SEED}
    with rig(**tiny | common | values) as parts:
        trainer, rng, before = parts.trainer, np.random.default_rng(0), None
        trainer._seed, trainer.progress = recordings.SEED, recordings.PROGRESS
        if reservoir := getattr(trainer, "_reservoir", None):
            reservoir._seed = recordings.SEED
        trainer._batches, copies = itertools.tee(trainer._batches)
        calls = 1 if "updates_per_call" in known else 2
        for _ in range(calls):
            parts.fill(64 if "batch_size" in known else parts.table.rows_per_call)
            if before is None:  # So that no weight is 0, or like its target or its behaviour.
                before = {
                    key: x + rng.normal(0, 0.3, x.shape).astype("f4") if _is_weight(key) else x
                    for key, x in trainer.save().items()
                }
                before |= _statistics_of_next_batch(trainer)
                trainer.restore(before)
            trainer.step()
        facts = {
            "format_version": FORMAT_VERSION,
            "team": spec_to_json(trainer.policy.spec),
            "agent": values["agent"],
            "config": as_values(parts.config),
        }
        recordings.write(
            name,
            facts,
            before=before,
            metrics=recordings.by_path(trainer.take_metrics()),
            after=trainer.save(),
            **{f"batch_{index}": recordings.by_path(next(copies)) for index in range(calls)},
        )


def _statistics_of_next_batch(trainer):
    """Raw observations would saturate a tanh, whose slope then depends on the processor."""
    trainer._batches, kept = itertools.tee(trainer._batches)
    trainer.step()
    trainer.take_metrics()
    trainer._batches = kept
    return {name: x for name, x in trainer.save().items() if "/moments_" in name}


def _is_weight(name):
    return name.startswith(("online/", "target/")) and name.endswith(("/w", "/b"))


if __name__ == "__main__":
    for name, values in CASES.items():
        if not (recordings.HERE / f"{name}.npz").exists():
            record(name, values)
