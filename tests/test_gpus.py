"""What Covey does about GPUs, on a machine that has none: a script answers as nvidia-smi would."""

import argparse
import os
import sys

import pytest

from covey import resources
from covey.cli import launching
from covey.errors import UsageError
from tests.cli.commands import TINY, refusal, spawn
from tests.environments import awkward
from tests.launchers.conftest import both_machines, machine  # noqa: F401 - fixtures.
from tests.launchers.machines import ROOT, needs
from tests.launchers.runs import wait_for
from tests.launchers.test_cluster import start_ray

# It says which GPUs it sees, and lasts until its test lets it go.
WITNESS = """
import os, pathlib, sys, time
print("sees", repr(os.environ.get("CUDA_VISIBLE_DEVICES")), flush=True)
for _ in range(2000):
    if pathlib.Path(__file__).with_suffix(".end").exists():
        os._exit(0)
    time.sleep(0.05)
"""


class Seeing(awkward.Plain):
    def __init__(self):
        super().__init__()
        print("sees", repr(os.environ.get("CUDA_VISIBLE_DEVICES")), flush=True)


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    program = tmp_path / "bin/nvidia-smi"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\nprintf 'GPU-aa\\nGPU-bb\\n'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return program


def options(*flags):
    launching.add_arguments(parser := argparse.ArgumentParser())
    return parser.parse_args(flags)


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, ["GPU-aa", "GPU-bb"]),
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("1, 0", ["1", "0"]),
        ("0,-1,1", ["0"]),
        ("GPU-bb", ["GPU-bb"]),
    ],
)
def test_the_gpus_are_those_that_cuda_would_show(two_gpus, monkeypatch, visible, expected):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert resources.gpus() == expected
    two_gpus.write_text("#!/bin/sh\necho No devices were found; exit 6\n")
    assert resources.gpus() == []


def test_a_sweep_gives_each_run_the_gpu_with_the_fewest(two_gpus, tmp_path):
    def sees(name):
        (tmp_path / f"{name}.py").write_text(WITNESS)
        log = tmp_path / f"{name}.log"
        processes[name] = start(["check", f"{name}.py:Game"], log, str(tmp_path))
        wait_for(lambda: log.read_text().endswith("\n"))
        return log.read_text().split()[-1]

    def end(name):
        (tmp_path / f"{name}.end").touch()
        wait_for(lambda: processes[name].poll() is not None)

    processes = {}
    try:
        with launching.launcher(options("--jobs=3"), runs=5) as (jobs, start):
            assert (jobs, sees("a"), sees("b")) == (3, "'GPU-aa'", "'GPU-bb'")
            end("b")
            assert sees("c") == "'GPU-bb'"
        with launching.launcher(options(), runs=5, replicas=2) as (jobs, start):
            assert (jobs, sees("d")) == (1, "'GPU-aa,GPU-bb'")
        with launching.launcher(options("--gpus=0"), runs=5) as (_, start):
            assert sees("e") == "''"
    finally:
        for name in processes:
            end(name)


def test_gpus_that_cannot_be_given_are_refused(two_gpus):
    for count in ("1.5", "-1", "nan", "inf"):
        assert "should be 0, a fraction or a whole" in refusal("sweep", f"--gpus={count}")
    with pytest.raises(UsageError, match="there are 2"), launching.launcher(options("--gpus=3"), 1):
        pass


def test_tensorflow_is_told_to_take_memory_only_as_it_needs_it():
    script = "import covey, os; print(os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"
    assert spawn(program=("-c", script)).out == "true\n"


@pytest.mark.full
def test_a_run_says_that_tensorflow_cannot_use_the_gpu_and_where_it_trains(two_gpus, tmp_path):
    status, _, err = spawn("train", "ddpg", "--env=spread", "--steps=50", *TINY, cwd=tmp_path)
    cuda = "12.2" if sys.version_info >= (3, 11) else "11.2"
    assert status == 0 and err.count(f"TensorFlow cannot use. It needs CUDA {cuda} and") == 1
    assert "pip install '.[gpu]'" in err and "it trains on the CPU" in err


@needs("ray")
@pytest.mark.full
def test_on_ray_the_runs_of_a_sweep_claim_a_gpu_each(two_gpus, machine, tmp_path):  # noqa: F811
    flags = "--agent=ddpg", "--env=tests.test_gpus:Seeing", "--seeds=2", "--steps=50", "--jobs=2"
    command = machine.start(
        *("-m", "covey", "sweep", *flags, *TINY, "--launcher=ray", "--out", tmp_path / "out"),
        PYTHONPATH=ROOT,
    )
    assert command.wait() == 0, command.stderr
    logs = [x.read_text().splitlines() for x in tmp_path.rglob("sweep.log")]
    seen = sorted([*{line for line in log if line.startswith("sees")}] for log in logs)
    assert seen == [["sees '0'"], ["sees '1'"]]


@needs("ray")
@pytest.mark.full
def test_on_a_cluster_the_trainer_claims_a_free_gpu_or_refuses(two_gpus, machine):  # noqa: F811
    head = "--head", "--port=6379", "--include-dashboard=false"
    start_ray(machine, *head, "--num-cpus=1", "--num-gpus=2")
    address = f"{machine.host.address}:6379"
    hold = f"""
import os, time
from covey.launchers.ray import gpus
with gpus.claimed({address!r}, 1):
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    time.sleep(600)
"""
    other = machine.start("-c", hold)
    other.wait_for(lambda: other.stdout.endswith("\n"))
    free = {"0\n": "1", "1\n": "0"}[other.stdout]
    train = "-m", "covey", "train", "ddpg", "--env=tests.test_gpus:Seeing", "--steps=50", *TINY
    train += "--launcher=ray", "--executors=1", f"--address={address}"
    command = machine.start(*train, PYTHONPATH=ROOT)
    assert command.wait() == 0 and f"sees '{free}'" in command.stdout, command.stderr
    command = machine.start(*train, "--set=replicas=2", PYTHONPATH=ROOT)
    assert command.wait() == 2 and "needs 2 of this host's 2 GPUs" in command.stderr
