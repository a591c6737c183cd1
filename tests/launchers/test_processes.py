"""How runs of several processes end. Each process takes seconds to start, so most are `full`."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.launchers.machines import LAUNCHPAD, RAY, needs
from tests.launchers.runs import ENDLESS, NO_TRAINING, Run
from tests.second_user import NOBODY

full = pytest.mark.full
each_launcher = pytest.mark.parametrize("launcher", [LAUNCHPAD, RAY])


def start(machine, run, launcher, steps=ENDLESS, executors=1, **changes):
    """Returns a run whose executors are playing, slowly."""
    run.order("slow")
    flags = "--launcher", launcher, "--executors", executors
    command = machine.start(*run.train_arguments(steps, **changes), *flags)
    command.wait_for(lambda: len(run.traces("executor")) == 2 * executors)
    return command


def assert_private(first, second):
    assert any(str(place).startswith("/proc/") for place in first.open_to(os.getuid()))  # Replay.
    assert first.open_to(NOBODY) == set()
    assert [x for x in first.listening_ports() if second.host.reaches(first.host, x)] == []


def assert_finished(run, command, steps):
    assert command.wait() == 0, command.stderr
    assert f"Trained for {steps:,} steps" in command.stdout
    assert run.saved_steps() == int(run.metrics("evaluation")[-1]["steps"]) == steps
    for name in ("latest", "best"):
        assert (run.directory / "snapshots" / name / "saved_model.pb").exists()


@needs("launchpad")
def test_a_launchpad_run_is_private_and_ends_cleanly_at_its_budget(both_machines, run):
    first, second = both_machines
    command = start(first, run, "launchpad", steps=600)
    assert not first.listening_ports()  # Neither Reverb's nor Courier's.
    assert_private(first, second)
    run.withdraw("slow")
    assert_finished(run, command, 600)
    assert (command.stderr, run.saved_rows()) == ("", 600)
    assert int(run.metrics("trainer")[-1]["updates"]) == (596 - 40) * 2 // 32 * 2
    first.assert_no_process_is_left()
    assert not list(first.temporary.glob("covey-*"))


@needs("ray")
@pytest.mark.full_on_310
def test_a_ray_run_is_private_outlives_a_killed_executor_and_ends_cleanly(both_machines, run):
    first, second = both_machines
    first.variables |= {"RAY_AUTH_MODE": "disabled", "RAY_USE_TLS": "0"}
    command = start(first, run, "ray", steps=2000, evaluation_period=1000, **NO_TRAINING)
    assert any(first.host.reaches(first.host, port) for port in first.listening_ports())
    assert_private(first, second)
    victim = psutil.Process(run.traces("executor")[0]["pid"])
    assert victim.nice() == psutil.Process().nice()
    assert not [x for x in first.processes() if "dashboard.py" in " ".join(x.cmdline())]
    victim.kill()
    run.withdraw("slow")
    assert_finished(run, command, 2000)
    assert len({trace["pid"] for trace in run.traces("executor 0")}) == 2
    assert "covey: executor 0 died, and starts again (1 of at most 3 times).\n" in command.stderr
    first.assert_no_process_is_left()
    assert not list(first.temporary.glob("*ray*"))


@full
def test_a_local_run_is_private(both_machines, run):
    start(both_machines[0], run, "local", **NO_TRAINING)
    assert_private(*both_machines)


@full
@each_launcher
def test_ctrl_c_saves_and_the_run_resumes_under_the_local_launcher(machine, run, launcher):
    command = start(machine, run, launcher, **NO_TRAINING)
    command.press_ctrl_c()
    assert command.wait(30) == 130
    steps = run.saved_steps()
    assert command.stdout == "" and 0 < steps == run.saved_rows()
    assert command.stderr == (
        "covey: got SIGINT. Saving, and then stopping.\n"
        f"covey: stopped at {steps} steps, and saved in {run.directory}. Go on with:\n"
        f"  covey resume {run.directory}\n"
    )
    machine.assert_no_process_is_left()
    run.withdraw("slow")
    assert_finished(run, machine.start("-m", "covey", "resume", run.directory, "--steps=500"), 500)
    assert run.saved_rows() == 500


@full
@each_launcher
def test_sigterm_to_every_process_saves(machine, run, launcher):
    command = start(machine, run, launcher, **NO_TRAINING)
    command.wait_for(lambda: run.metrics("executors"))
    command.process.terminate()
    for process in machine.processes():  # As a job scheduler does.
        process.terminate()
    assert command.wait(30) == 143, command.stderr
    assert run.saved_steps() >= 100
    machine.assert_no_process_is_left()


@full
@each_launcher
def test_sigterm_names_a_hung_executor_and_saves_without_it(machine, run, launcher):
    command = start(machine, run, launcher, stall_seconds=40, **NO_TRAINING)
    command.wait_for(lambda: run.metrics("executors"))
    run.order("hang executor 0")
    command.wait_for(lambda: "s for executor 0" in command.stderr)
    command.process.terminate()
    assert command.wait(60) == 143, command.stderr
    assert "s for executor 0, in " in command.stderr.partition("got SIGTERM")[2]
    assert run.saved_steps() >= 100
    machine.assert_no_process_is_left()


@full
@each_launcher
def test_no_process_outlives_a_killed_launcher(machine, run, launcher):
    command = start(machine, run, launcher, **NO_TRAINING)
    run.order("hang executor 0")
    command.process.kill()
    machine.assert_no_process_is_left(seconds=30)
    assert not list(machine.temporary.glob("covey-*"))


@full
@each_launcher
def test_an_environment_that_raises_ends_the_run_with_its_traceback(machine, run, launcher):
    command = start(machine, run, launcher, executors=2, **NO_TRAINING)
    run.order("raise executor 1")
    assert command.wait(30) == 1
    assert command.stderr.startswith("covey: executor 1 failed:\nTraceback")
    assert 'probe.py", line' in command.stderr
    assert command.stderr.endswith("ZeroDivisionError: the probe was told to raise\n")
    machine.assert_no_process_is_left()


@full
@each_launcher
def test_a_stalled_environment_ends_the_run(machine, run, launcher):
    command = start(machine, run, launcher, stall_seconds=8, **NO_TRAINING)
    run.order("hang executor 0")
    assert command.wait(40) == 1
    assert "covey: the run stalled: waited 8 s for executor 0, in " in command.stderr
    assert "probe.py:" in command.stderr
    machine.assert_no_process_is_left()


@full
@each_launcher
def test_a_trainer_that_raises_ends_the_run_with_its_traceback(machine, run, launcher):
    agent = Path(__file__).with_name("broken_agent.py")
    arguments = [f"{agent}:Builder" if x == "ddpg" else x for x in run.train_arguments(ENDLESS)]
    command = machine.start(*arguments, "--launcher", launcher, "--executors", 1)
    command.wait_for(lambda: run.traces("executor"))
    assert command.wait(30) == 1
    assert 'broken_agent.py", line' in command.stderr
    assert command.stderr.endswith("OverflowError: this trainer gets no batches\n")
    machine.assert_no_process_is_left()


@full
@needs("launchpad")
@pytest.mark.parametrize(
    ("title", "name"), [("trainer/0", "the trainer"), ("executor/0", "executor 0")]
)
def test_a_killed_launchpad_node_ends_the_run(machine, run, title, name):
    command = start(machine, run, "launchpad", **NO_TRAINING)
    (shell,) = [x for x in psutil.Process(command.process.pid).children() if title in x.cmdline()]
    (node,) = [x for x in shell.children() if x.name() != "sed"]
    os.kill(node.pid, signal.SIGKILL)
    assert command.wait(30) == 1
    # Before it, Reverb's clients may complain of their lost server.
    assert command.stderr.splitlines()[-1].startswith(f"covey: {name} died without a traceback.")
    machine.assert_no_process_is_left()


@full
@needs("ray")
def test_ray_gives_up_on_an_executor_that_keeps_dying(machine, run):
    run.order("die executor 0")
    flags = "--launcher", "ray", "--executors", 1
    command = machine.start(*run.train_arguments(ENDLESS, **NO_TRAINING), *flags)
    assert command.wait() == 1
    assert "covey: executor 0 died 4 times." in command.stderr
    assert len(run.traces("executor")) == 4
    machine.assert_no_process_is_left()


@full
@each_launcher
def test_two_runs_at_once_do_not_collide(machine, tmp_path, launcher):
    runs = {steps: Run(tmp_path / str(steps)) for steps in (5000, 6000)}
    settings = {"evaluation_period": 10_000, "log_period": 1000, **NO_TRAINING}
    commands = {n: start(machine, run, launcher, n, **settings) for n, run in runs.items()}
    assert [command.process.poll() for command in commands.values()] == [None, None]
    for run in runs.values():
        run.withdraw("slow")
    for steps, run in runs.items():
        assert_finished(run, commands[steps], steps)
        assert (commands[steps].stderr, run.saved_rows()) == ("", steps)
    machine.assert_no_process_is_left()
