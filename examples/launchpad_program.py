"""MAD4PG as a Launchpad program, built from factories and extended with a node. Python 3.10.

python examples/launchpad_program.py --lp_launch_type=local_mp --executors=2
"""

import csv
from pathlib import Path

import launchpad as lp
import pettingzoo
import sonnet as snt
from absl import app, flags

import covey
from covey.agents import mad4pg

STEPS = flags.DEFINE_integer("steps", 100_000, "joint steps to train for")
EXECUTORS = flags.DEFINE_integer("executors", 2, "nodes that collect")
OUT = flags.DEFINE_string("out", "runs/launchpad-example", "the run's directory; it is resumed")


def make_environment() -> pettingzoo.ParallelEnv:
    from mpe2 import simple_spread_v3

    return simple_spread_v3.parallel_env(continuous_actions=True)


def make_network(role: str, group: str) -> snt.Module | None:
    """Gives the policies a body of our own, and leaves the rest to Covey."""
    return snt.nets.MLP([64, 64], activate_final=True) if role == "policy" else None


def print_evaluations(directory: str) -> None:
    """A node of our own. Covey stops the program when the run ends."""
    path = Path(directory, "metrics", "evaluation.csv")
    while not lp.wait_for_stop(30):
        if path.exists() and (rows := list(csv.DictReader(path.read_text().splitlines()))):
            print(f"return {rows[-1]['mean_return']} at {rows[-1]['steps']} steps", flush=True)


def main(_: list[str]) -> None:
    experiment = covey.Experiment(
        agent=mad4pg.Builder(network_factory=make_network),
        environment_factory=make_environment,
        steps=STEPS.value,
        directory=OUT.value,
        resume=True,
    )
    program = covey.launchers.launchpad.make_program(experiment, EXECUTORS.value)
    program.add_node(lp.PyNode(print_evaluations, OUT.value), "watcher")
    lp.launch(program, terminal="current_terminal").wait()
    print(covey.launchers.launchpad.result(program))


if __name__ == "__main__":
    app.run(main)
