"""Covey's rates on the work that the other tools are given."""

import argparse
import csv
import tempfile
from typing import Any

import covey
from benchmarks.peers.reporting import BATCH, CRITIC_LAYERS, EPISODE, POLICY_LAYERS, rate, report
from benchmarks.rig import rig
from covey.cli.values import parse_pairs
from covey.experiments.files import experiment_from

SIZES = {"env": "spread", "policy_layers": POLICY_LAYERS}
_DISCRETE = {"env_args": {"continuous_actions": False}}
_CRITIC = {"batch_size": BATCH, "critic_body": "mlp", "critic_layers": CRITIC_LAYERS}
_AS_BENCHMARL = {"critic": "team", "critic_layer_norm": False, "max_gradient_norm": 5}


def _passes(epochs: int, minibatches: int) -> dict[str, int]:
    return {f"{x}_epochs": epochs for x in ("policy", "critic")} | {
        f"{x}_minibatches": minibatches for x in ("policy", "critic")
    }


LEARNERS: dict[str, dict[str, Any]] = {
    "mad4pg": _CRITIC
    | {"critic": "centralised", "critic_layer_norm": True, "max_gradient_norm": 40},
    "maddpg": _CRITIC | _AS_BENCHMARL,
    "masac": _CRITIC | _AS_BENCHMARL,
    # One-step rows, plain utilities and linear hypernetworks.
    "qmix": _DISCRETE
    | {"batch_size": BATCH, "sequence_length": 1, "hypernetwork_width": 0}
    | {"policy_layer_norm": False, "dueling": False, "max_gradient_norm": 5},
    # BenchMARL makes 45 passes over its rollouts.
    "mappo": _passes(45, 5)
    | {"rollouts": 40, "rollout_length": 5 * BATCH // 40}
    | {"critic": "team", "critic_layers": CRITIC_LAYERS, "max_gradient_norm": 5},
}
_AS_JAX = (
    _DISCRETE
    | _passes(4, 4)
    | {"num_copies": 128, "rollouts": 128, "rollout_length": 128, "critic_layers": POLICY_LAYERS}
    | {"agent_identity": False, "standardise_observations": False, "discount": 0.8}
    | {"max_gradient_norm": 0.5, "entropy_weight": 0.01}
)
_ITERATIONS = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("updates", "collection", "steps"))
    parser.add_argument("agent", choices=LEARNERS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    given = {"agent": options.agent, "seed": options.seed} | parse_pairs("--set", options.set)
    if options.measure == "updates":
        _updates(SIZES | LEARNERS[options.agent] | given)
    elif options.measure == "collection":
        with rig(**SIZES | {"num_copies": 128} | given) as parts:
            report(rate=rate(lambda: parts.collect(EPISODE)))
    else:
        _steps(SIZES | _AS_JAX | given)


def _updates(values: dict[str, Any]) -> None:
    """Counts each minibatch of an on-policy agent's as one."""
    each = values.get("policy_epochs", 1) * values.get("policy_minibatches", 1)
    with rig(**values) as parts:
        report(rate=each * parts.updates_per_second())


def _steps(values: dict[str, Any]) -> None:
    """A whole run's, with its logs, from its third update on."""
    period = values["rollouts"] * values["rollout_length"]
    steps = _ITERATIONS * period
    run = {"steps": steps, "log_period": period, "evaluation_period": steps}
    with tempfile.TemporaryDirectory() as folder:
        covey.launchers.local.run(experiment_from(values | run, folder))
        with open(f"{folder}/metrics/executors.csv", newline="") as file:
            _, _, first, *_, last, _ = csv.DictReader(file)
    made, seconds = (float(last[key]) - float(first[key]) for key in ("steps", "seconds"))
    report(rate=made / seconds)


if __name__ == "__main__":
    main()
