"""The run.json, config.toml and covey.json of older formats."""

import contextlib
import dataclasses
import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from covey.environments import arguments as argument_checks
from covey.environments.arguments import AS_TEAM
from covey.environments.registry import TASKS, EnvironmentSource
from covey.runs import config_file, stored_values
from covey.specs import TeamSpec

Record = dict[str, Any]

# Version 1 kept no second copy of a config.toml, but wrote each of these that the agent had.
# They are under today's names.
_SETTINGS = """
    action_noise adaptive_entropy advantage agent_identity annealing_rate atoms attention
    attention_heads attention_width auxiliary backtrack_ratio backtracks baseline_draws batch_size
    beta_rate block_size c_max cell_function cell_table_size centre_advantages checkpoint_seconds
    classifier_gradient classifier_layers classifier_learning_rate clip_range
    conjugate_gradient_steps cost_estimate cost_window critic critic_body critic_count critic_epochs
    critic_l2 critic_layers critic_learning_rate critic_max_gradient_norm critic_minibatches
    critic_period critic_target damping discount dqda_clipping entropy_mode entropy_softplus
    entropy_stop_gradient entropy_weight evaluation_episodes evaluation_period extrinsic_head
    far_fraction_limit fault_filter filter_learning_rate filter_tolerance filter_warm_up gae_lambda
    graph_shrink gumbel head_width hypernetwork_width initial_beta initial_deviation
    intrinsic_discount intrinsic_weight kinds label_batch_size label_entropy_bonus label_loss
    label_replay label_replay_size label_steps label_weight labels largest_initial_multiplier
    learning_rate_decay limits log_period logit_penalty loss_noise mask_far_samples
    max_gradient_norm max_kl max_lag medium medium_l2 memory_size min_replay_size mixing_width
    multiplier_rate n_step neighbours novelty_power num_copies output_penalty output_slack
    own_action parameter_noise policy_count policy_deviation policy_epochs policy_gradient
    policy_layers policy_learning_rate policy_max_gradient_norm policy_minibatches
    policy_on_next_observations policy_period policy_update pooling recurrent refer replay_size
    replicas rollout_length rollouts samples_per_insert score_penalty seed selector
    selector_entropy_weight selector_episodes selector_l2 selector_learning_rate selector_steps
    sequence_length shared_weights shift_advantages show_progress shuffle_agents stall_seconds
    standardise_observations standardise_rewards state_layers steps straight_through target_policy
    target_update_period target_update_rate td_lambda team_reward temperature threads true_labels
    updates_per_call v_max v_min
"""
SETTINGS_OF_VERSION_1 = frozenset(_SETTINGS.split())

_NO_TUPLES = ("pettingzoo:", "mamujoco:", "lbforaging:", "rware:")  # Or teams by any reading.


def snapshot(record: Record) -> Record:
    """Returns a covey.json as today's. Its "format_version" stays, for the weights beside it."""
    if record["format_version"] > 1:
        return record
    implied = _implied(record)
    return record | {
        "env_args": stored_values.encoded(implied["env_args"] | record["env_args"]),
        "groups": implied["groups"] | record["groups"],
        "implied": implied,
        "untyped": True,
    }


def run(record: Record, folder: Path) -> Record:
    """Returns a run.json as today's.

    A resume did not update it, so only the latest snapshot's covey.json shows a change of task.
    """
    if record["format_version"] > 1:
        return record
    if missing := {"agent", "env_args", "environment", "groups", "team"} - record.keys():
        raise KeyError(min(missing))
    changes, rows = [], 0
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        latest = json.loads((folder / "snapshots/latest/covey.json").read_bytes())
        task = {key: latest[key] for key in ("environment", "env_args", "frozen") if key in latest}
        if _task_of(record | task) == _task_of(record):
            record = record | task
        elif _task_in(folder / "config.toml") != _task_of(record):
            record, what = record | task, ["the task, at this step or an earlier one"]
            # Only its last evaluation is sure to be of the new task.
            changes = [{"steps": max(latest["steps"] - 1, 0), "task": True, "what": what}]
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        manifest = json.loads((folder / "checkpoints/checkpoint.json").read_bytes())
        rows = sum(segment["rows"] for segment in manifest["replay"]["replay"])
    return snapshot(record) | {"changes": changes, "replay_rows": rows}


def config(values: Record, description: Record) -> Record:
    """Returns the values of a run's config.toml as today's. `description` comes from `run`."""
    if description["format_version"] > 1:
        return values
    values = values | {key: dict(values.get(key, {})) for key in ("env_args", "groups", "frozen")}
    for key, given in description["implied"].items():
        values[key] = given | values[key]
    for name, value in stored_values.decoded(description["env_args"]).items():
        # The file spelt None and "None" alike.
        if name in values["env_args"] and _nones(values["env_args"][name]) == _nones(value):
            values["env_args"][name] = value
    for role in description.get("python_only", ()):
        table = values["frozen"] if role.startswith("player of ") else values
        if role != "logger_factory":
            table.setdefault(role.removeprefix("player of "), stored_values.unnamed())
    return values


def has_older_reading(record: Record) -> bool:
    """Takes a run.json or a covey.json. `Reading` says what differs."""
    return bool(record.get("older_reading", True))


def frozen_groups(source: EnvironmentSource, team: TeamSpec, frozen: Collection[str]) -> Record:
    """Returns the agents of those frozen groups that version 1 named by their ASCII letters.

    No file lists them, as `team` holds only the groups that were trained.
    """
    if not frozen or (isinstance(source.factory, str) and source.factory in TASKS):
        return {}
    with contextlib.closing(dataclasses.replace(source, groups={}).make(1, seed=0)) as environment:
        agents = [x for group in environment.spec.groups.values() for x in group.agents]
    placed = [*(group.agents for group in team.groups.values()), *source.groups.values()]
    others = [agent for agent in agents if not any(agent in map(str, x) for x in placed)]
    prefixes = {x: re.sub(r"_kind\d+$", "", x) for x in frozen if x not in source.groups}
    found = {
        name: [agent for agent in others if _prefix(agent) == prefix]
        for name, prefix in prefixes.items()
        if [*prefixes.values()].count(prefix) == 1
    }
    return {} if all(map(str.isascii, agents)) else {name: x for name, x in found.items() if x}


def untyped(value: Any) -> Any:
    """Returns an argument as version 1 stored it, with lists for tuples and text for keys."""
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        return json.loads(json.dumps(value, default=lambda array: array.tolist()))
    return value


def retyped(arguments: Mapping[str, Any], factory: Callable[..., Any]) -> dict[str, Any]:
    """Undoes `untyped`, as far as the factory's defaults and annotations show what was meant."""
    named, _ = argument_checks.keywords_of(factory)
    return {k: _like(x, _example(named[k])) if k in named else x for k, x in arguments.items()}


def _example(parameter: inspect.Parameter) -> Any:
    if parameter.default is not None and parameter.default is not parameter.empty:
        return parameter.default
    annotation = re.sub(r"<class '|typing\.|Optional\[", "", str(parameter.annotation)).lower()
    examples = {"tuple": (), "dict[int,": {0: None}, "mapping[int,": {0: None}}
    return next((x for start, x in examples.items() if annotation.startswith(start)), None)


def _like(value: Any, example: Any) -> Any:
    if isinstance(value, list) and isinstance(example, np.ndarray):
        with contextlib.suppress(ValueError):
            array = np.array(value)
            return array.astype(example.dtype) if array.dtype.kind == example.dtype.kind else array
    if isinstance(value, list) and type(example) in (list, tuple):
        models = example if len(example) == len(value) else [*example, None][:1] * len(value)
        return type(example)(map(_like, value, models))
    if isinstance(value, dict) and isinstance(example, dict) and example:
        first = next(iter(example.values()))
        if all(type(key) is int for key in example):
            with contextlib.suppress(ValueError):
                value = {int(key): part for key, part in value.items()}
        return {key: _like(part, example.get(key, first)) for key, part in value.items()}
    return value


def _implied(record: Record) -> Record:
    """Returns the groups and arguments that make today's Covey read the environment as then."""
    groups, name = record["team"]["groups"], record["environment"] or ""
    agents = [agent for group in groups.values() for agent in group["agents"]]
    spaces = {json.dumps([group["observation"], group["action"]]) for group in groups.values()}
    may_be_unlike_places = (
        all(re.fullmatch(r"agent_\d+", agent) for agent in agents)
        and (len(spaces) > 1 or len(agents) == 1 or record.get("frozen"))
        and not (name in TASKS or name.startswith(_NO_TUPLES))
    )
    other_alphabet = not all(map(str.isascii, agents))
    return {
        "groups": {key: group["agents"] for key, group in groups.items() if other_alphabet},
        "env_args": {AS_TEAM: True} if may_be_unlike_places else {},
    }


def _prefix(agent: str) -> str:
    return re.sub(r"\W+", "_", agent, flags=re.ASCII).strip("_0123456789") or "agent"


def _task_of(record: Record) -> Any:
    """Leaves out the files and folders, which may only have moved."""
    players = {group: name == "random" for group, name in record.get("frozen", {}).items()}
    name = (record["environment"] or "").rpartition(":")[2]
    return name, players, _nones(dict(record["env_args"]))


def _task_in(config_path: Path) -> Any:
    values = config_file.read(config_path)
    return _task_of({"env_args": {}, "environment": values.get("env"), **values})


def _nones(value: Any) -> str:
    return json.dumps(untyped(value), sort_keys=True, default=repr).replace('"None"', "null")
