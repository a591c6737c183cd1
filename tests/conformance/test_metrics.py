import csv
import math
from fnmatch import fnmatch

import pytest

from covey.agents import registry

_DPG = ("critic_loss", "policy_loss/agent/agent_0", "policy_loss/agent/agent_1", "mean_q")
_GRADIENT_NORMS = ("critic_gradient_norm", "policy_gradient_norm")
_PER_AGENT_CRITIC = ("critic_loss/agent/agent_0", "critic_loss/agent/agent_1")
_SOFT = (*_PER_AGENT_CRITIC, "policy_loss/agent/agent_0", "policy_loss/agent/agent_1", "mean_q")
_MAAC = (*_SOFT, "entropy/agent/agent_0", "attention_entropy_0", "attention_entropy_1")
_Q_LEARNING = ("mean_q", "mean_target", "epsilon", "gradient_norm", "learning_rate")
_ON_POLICY = tuple(
    f"{metric}/agent/agent_1"
    for metric in (
        *(f"{x}_loss_{when}" for x in ("policy", "critic") for when in ("before", "after", "drop")),
        *("kl_before", "kl", "entropy"),
    )
)
_SEQUENTIAL = (
    *(x for x in _ON_POLICY if not x.startswith("critic")),
    *("critic_loss_after/team", "log_factor_deviation", "lag"),
)

# Each is a pattern of a column of trainer.csv, or of the part of one before a slash.
_OF_ACTOR_CRITICS = {
    "mad4pg": (*_DPG, "end_atom_mass"),
    "maddpg": _DPG,
    "d4pg": (*_DPG, *_PER_AGENT_CRITIC, "end_atom_mass"),
    "ddpg": (*_DPG, *_PER_AGENT_CRITIC),
    **dict.fromkeys(("matd3", "facmac"), _DPG),
    "td3": (*_DPG, *_PER_AGENT_CRITIC),
    "masac": (*_DPG, "entropy_of_*", "temperature_of_*"),
    "sac": (*_SOFT, "entropy_of_*", "temperature_of_*"),
    "pic": (*_DPG, "critic_learning_rate", "policy_learning_rate", "critic_size"),
    "refer": (
        *("critic_loss", "value_loss", "entropy_loss", "policy_loss", "kl_loss", "mean_q"),
        *("beta", "reward_shift", "reward_scale", "far_fraction", "c_max"),
    ),
    "maac": _MAAC,
    "maac-medium": (*_MAAC, "medium_gradient_norm"),
    "macaac": (*_MAAC, "penalty_0_loss", "multiplier/cost", "measured_cost", "valued_cost"),
    "multi-explore": (
        *(*_SOFT, "extrinsic_loss", "intrinsic_loss", "entropy_minimum/agent/agent_0"),
        *("intrinsic_reward_minimum/agent/agent_0", "selector_probability", "selector_entropy"),
    ),
    **dict.fromkeys(
        ("vpg", "a2c", "maa2c", "ppo", "mappo", "coma"), (*_ON_POLICY, "lag", "stale_fraction")
    ),
    "happo": _SEQUENTIAL,
    "hatrpo": (*_SEQUENTIAL, "step_fraction"),
    "trpo": (*_ON_POLICY, "lag", "step_fraction"),
    "lica": ("policy_loss", "entropy", "critic_loss", "td_error", "mean_q", "mean_target", "lag"),
}
TRAINER_METRICS = {agent: (*x, *_GRADIENT_NORMS) for agent, x in _OF_ACTOR_CRITICS.items()} | {
    "mat": (*(x for x in _ON_POLICY if "kl_before" not in x), "gradient_norm", "lag"),
    "iql": (*_Q_LEARNING, *_PER_AGENT_CRITIC),
    **dict.fromkeys(("vdn", "qmix", "qplex"), (*_Q_LEARNING, "critic_loss/team")),
    "wqmix": (*_Q_LEARNING, "critic_loss/team", "central_loss/team", "central_q/team"),
    "nfsp": (*_Q_LEARNING, *_PER_AGENT_CRITIC, "average_loss/agent/agent_0", "best_responses"),
    "mfq": (*_Q_LEARNING, *_PER_AGENT_CRITIC, "temperature"),
}


def rows_of(run, table):
    with (run.directory / "metrics" / f"{table}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_every_agent_lists_its_metrics_here():
    assert TRAINER_METRICS.keys() >= registry.AGENTS.keys()


def test_the_trainer_logs_every_metric_of_its_algorithm(run, variant):
    last_row = rows_of(run, "trainer")[-1]
    for metric in TRAINER_METRICS[variant.agent]:
        cells = [cell for name, cell in last_row.items() if fnmatch(f"{name}/", f"{metric}/*")]
        assert cells, f"{metric} is not among {list(last_row)}"
        assert all(math.isfinite(float(cell)) for cell in cells), metric


@pytest.mark.parametrize("table", ["executors", "evaluation"])
def test_returns_are_logged_up_to_the_last_step(run, table):
    rows = rows_of(run, table)
    steps = [int(row["steps"]) for row in rows]
    assert steps == sorted(set(steps)) and steps[-1] == run.result.steps
    mean, team, group = (float(rows[-1][x]) for x in ("mean_return", "team_return", "return/agent"))
    assert mean == pytest.approx(group) and math.isfinite(team)
