"""The settings of formats 1 and 2. A config file states no format, so they are known by sight."""

from collections.abc import Collection, Mapping
from typing import Any

_RENAMED = {
    "policy_clipping": "policy_max_gradient_norm",
    "critic_clipping": "critic_max_gradient_norm",
}
# The agents whose settings changed, and two that only they have: a user's subclass has them too.
_OWN_SETTINGS = {
    **dict.fromkeys(["maac", "maac-medium", "macaac"], ("score_penalty", "own_action")),
    "multi-explore": ("novelty_power", "selector_l2"),
    "refer": ("c_max", "mask_far_samples"),
    "lica": ("mixing_width", "adaptive_entropy"),
}
_CONTROLLER = {"proportional_gain": 1.0, "integral_gain": 40.0, "limit_margin": 0.1}
_NO_LIMITS = _CONTROLLER | {
    "limits": {},
    "cost_window": 200,
    "multiplier_rule": "pi",
    "multiplier_rate": 2e-4,
    "largest_initial_multiplier": 1.0,
}
# By settings that show who has gained them: the values that keep a run as it began.
_GAINED: dict[tuple[str, ...], dict[str, Any]] = {
    ("num_copies",): {
        "critic_warm_up": 0,
        "env_python": "",
        "repeatable": False,
        "stop_seconds": 40.0,
        "opponents": "none",
        "sides": {},
        "pool_share": 0.5,
        "pool_random_share": 0.0,
        "pool_epsilon": 0.0,
        "pool_size": 20,
        "pool_period": 1,
        "evaluation_opponents": [],
        "sample": False,
        "stop_at": "never",
        "stop_patience": 0,
        "stop_min_delta": 0.0,
        "tracker": "none",
        "tracker_project": "auto",
        "tracker_group": "auto",
        "tracker_videos": 1,
    },
    ("samples_per_insert", "min_replay_size", "block_size"): {
        "prioritised": False,
        "priority_exponent": 0.6,
        "importance_exponent": 0.4,
    },
    _OWN_SETTINGS["maac"]: {"target_update_period": 1, "horizon": 0, "initial_discount": 1.0},
    ("cost_estimate", "multiplier_rate"): {"multiplier_rule": "gradient", **_CONTROLLER},
    ("medium_l2", "fault_filter"): {"clean_critic": False},
    _OWN_SETTINGS["multi-explore"]: {"shrink_rewards": False, "horizon": 0},
    _OWN_SETTINGS["refer"]: {
        "target_update_rate": 1.0,
        "learning_rate_decay": 0.0,
        "learn_deviation": False,
        "horizon": 0,
    },
    _OWN_SETTINGS["lica"]: {"target_update_rate": 1.0, "critic_steps": 1, "horizon": 0},
    ("atoms", "critic_target"): {
        "critic_layer_norm": False,
        "graph_identity": False,
        "min_noise_share": 1.0,
        "mean_penalty": 0.0,
        "horizon": 0,
        "twin_critics": False,
        "target_noise": 0.0,
        "target_noise_clip": 0.5,
        **_NO_LIMITS,
    },
    ("policy_update", "clip_range"): {
        "min_deviation": 0.0,
        "target_kl": 0.0,
        "td_lambda": 1.0,
        "horizon": 0,
        "sequential": False,
        "accept_ratio": 0.0,
        **_NO_LIMITS | {"proportional_gain": 2.0, "integral_gain": 60.0},
    },
}


def migrated(values: Mapping[str, Any], agent: str | None = None) -> dict[str, Any]:
    """Returns a config's values as today's. `agent` serves where they name none."""
    family = _family({"agent": agent, **values})
    if family is None:
        return dict(values)
    names = {old: new for old, new in _RENAMED.items() if new not in values}
    today = {names.get(name, name): value for name, value in values.items()}
    period = values.get("target_update_period")
    if family in ("refer", "multi-explore") and period in (0, "0"):
        today["target_update_period"] = 1
    elif family == "multi-explore" and period and _RENAMED.keys() & values.keys():
        today["target_update_rate"] = 1.0  # Beside a period, the rate was not read.
    return today


def completed(values: Mapping[str, Any]) -> dict[str, Any]:
    """Migrates the whole config of a run, and adds the settings that its agent has gained."""
    gained = [x for signs, x in _GAINED.items() if {*signs} <= values.keys()]
    whole = {name: value for each in gained for name, value in each.items()} | migrated(values)
    if isinstance(learners := whole.get("learners"), Mapping):
        whole["learners"] = {
            k: completed(x) if isinstance(x, Mapping) else x for k, x in learners.items()
        }
    return whole


def former_names(settings: Collection[str]) -> list[str]:
    """Returns what some of these settings were called."""
    return [old for old, new in _RENAMED.items() if new in settings]


def _family(values: Mapping[str, Any]) -> str | None:
    named = _OWN_SETTINGS.get(str(values.get("agent")))
    return next((k for k, x in _OWN_SETTINGS.items() if x == named or {*x} <= values.keys()), None)
