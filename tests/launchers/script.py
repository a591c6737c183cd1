"""A user's script, with a factory of its own: `script.py FOLDER LAUNCH...` resumes in each way."""

import signal
import sys
from pathlib import Path

import probe

import covey
from covey.agents import ddpg

FOLDER = Path(sys.argv[1])


def make_probe():
    return probe.Probe(FOLDER)


def added_node():
    import launchpad as lp

    lp.wait_for_stop()
    (FOLDER / "added node").write_text("stopped")


def launch(experiment, how):
    if how in ("launchpad", "ray"):
        handlers = [*map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))]
        result = getattr(covey.launchers, how).run(experiment, 1)
        assert handlers == [*map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))]
        return result
    import launchpad as lp

    program = covey.launchers.launchpad.make_program(experiment, 1)
    assert type(program) is lp.Program
    program.add_node(lp.PyNode(added_node), "added")
    lp.launch(program, how, terminal="current_terminal").wait()
    return covey.launchers.launchpad.result(program)


if __name__ == "__main__":
    for turn, how in enumerate(sys.argv[2:], start=1):
        config = ddpg.Config(
            min_replay_size=40, batch_size=16, samples_per_insert=4, updates_per_call=2
        )
        experiment = covey.Experiment(
            agent=ddpg.Builder(config),
            environment_factory=make_probe,
            steps=200 * turn,
            directory=FOLDER / "run",
            settings=covey.RunSettings(
                show_progress=False, evaluation_episodes=2, final_episodes=2
            ),
            resume=True,
        )
        print("steps:", launch(experiment, how).steps)
