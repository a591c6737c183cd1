"""Mava 0.1.3's MAD4PG on matched work: a Launchpad program of replay, variables and the trainer."""

import functools
import sys
import tempfile
from typing import Any

import launchpad as lp
from absl import flags
from mava.components.tf.architectures import CentralisedQValueCritic
from mava.systems.tf import mad4pg
from mava.utils.environments import pettingzoo_utils
from mava.utils.loggers import logger_utils

from benchmarks.peers.reporting import BATCH, CRITIC_LAYERS, EPISODE, POLICY_LAYERS, rate, report

_ROWS = 1000


def _learn(system: mad4pg.MAD4PG, replay: Any, variables: Any) -> None:
    system.executor(0, replay, variables).run(num_steps=_ROWS)
    trainer = system.trainer("trainer", replay, variables)

    def update() -> int:
        trainer.step()
        return 1

    update()
    report(updates=1)
    report(rate=rate(update))


def main() -> None:
    flags.FLAGS(sys.argv[:1])
    with tempfile.TemporaryDirectory() as folder:
        system = mad4pg.MAD4PG(
            functools.partial(
                pettingzoo_utils.make_environment,
                env_name="simple_spread_v2",
                max_cycles=EPISODE,
                continuous_actions=True,
            ),
            functools.partial(
                mad4pg.make_default_networks,
                policy_networks_layer_sizes=POLICY_LAYERS,
                critic_networks_layer_sizes=CRITIC_LAYERS,
                num_atoms=51,
                vmin=-60.0,
                vmax=1.0,
            ),
            functools.partial(logger_utils.make_logger, directory=folder, to_terminal=False),
            architecture=CentralisedQValueCritic,
            trainer_fn=mad4pg.MAD4PGCentralisedTrainer,
            batch_size=BATCH,
            min_replay_size=BATCH,
            samples_per_insert=None,
            max_gradient_norm=40.0,
            checkpoint=False,
            checkpoint_subpath=folder,
        )
        program = lp.Program("mava")
        replay = program.add_node(lp.ReverbNode(system.replay), "replay")
        variables = program.add_node(lp.CourierNode(system.variable_server), "variables")
        program.add_node(lp.PyNode(_learn, system, replay, variables), "trainer")
        lp.launch(program, "local_mp", terminal="current_terminal").wait()


if __name__ == "__main__":
    main()
