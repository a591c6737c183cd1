"""Limits as the kernel and the schedulers state them. Making a real cgroup would need root."""

import os
import resource

import psutil
import pytest

from covey import resources
from tests.cli.commands import spawn

GIB = 2**30
V2 = "30 23 0:26 {root} {folder}/unified rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = "37 36 0:33 {root} {folder}/%s rw - cgroup cgroup rw,%s"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Returns what sets up a host of 64 cores, from a process's two files and its cgroups'."""
    monkeypatch.setattr(resources, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    for name in [x for x in os.environ if "SLURM" in x or x in resources._CORE_VARIABLES]:
        monkeypatch.delenv(name)

    def set_up(memberships, mounts, files, root="/"):
        mounted = "\n".join(["22 1 8:1 / / rw - ext4 /dev/sda1 rw", *mounts])
        files |= {"cgroup": memberships, "mountinfo": mounted.format(root=root, folder=tmp_path)}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return set_up


def test_the_tightest_of_a_jobs_nested_cgroups_counts(machine):
    files = {"unified/job/memory.max": 2 * GIB, "unified/job/step/memory.max": "max"}
    files |= {"unified/job/cpu.max": "250000 100000", "unified/job/step/cpu.max": "max 100000"}
    machine("0::/job/step", [V2], files | {"unified/other/memory.max": GIB})
    assert (resources.memory_limit().size, resources.cores()) == (2 * GIB, 3)
    assert str(resources.memory_limit()) == "the 2.1 GB of this container or job (memory.max)"


def test_a_container_of_cgroup_v1_is_shown_only_its_own_part(machine):
    mounts = [V1 % ("memory", "memory"), V1 % ("cpu", "cpu,cpuacct"), V1 % ("set", "cpuset")]
    files = {"memory/memory.limit_in_bytes": 3 * GIB, "set/cpu.max": "1 1"}
    files |= {"cpu/cpu.cfs_quota_us": 400_000, "cpu/cpu.cfs_period_us": 100_000}
    memberships = "5:memory:/docker/a1\n3:cpu,cpuacct:/docker/a1\n2:cpuset:/docker/a1"
    machine(memberships, mounts, files, root="/docker/a1")
    assert (resources.memory_limit().size, resources.cores()) == (3 * GIB, 4)


def test_without_limits_the_host_counts(machine):
    files = {"memory/memory.limit_in_bytes": 9223372036854771712}
    files |= {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000}
    machine("5:memory:/\n3:cpu:/", [V1 % ("memory", "memory"), V1 % ("cpu", "cpu")], files)
    assert (resources.memory_limit().size, resources.cores()) == (psutil.virtual_memory().total, 64)


@pytest.mark.parametrize(
    ("variables", "size", "cores"),
    [
        ({"SLURM_MEM_PER_NODE": 2048, "SLURM_CPUS_PER_TASK": 4, "SLURM_CPUS_ON_NODE": 8}, 2, 4),
        ({"SLURM_MEM_PER_CPU": 512, "SLURM_CPUS_ON_NODE": 6}, 3, 6),
        ({"SLURM_MEM_PER_NODE": 0, "NSLOTS": 5}, None, 5),
    ],
)
def test_a_scheduler_may_state_limits_that_no_cgroup_holds(
    machine, monkeypatch, variables, size, cores
):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    size = size * GIB if size else psutil.virtual_memory().total
    assert (resources.memory_limit().size, resources.cores()) == (size, cores)


def capped(gigabytes, *arguments, kind=resource.RLIMIT_AS):
    def cap():
        resource.setrlimit(kind, (int(gigabytes * 1e9),) * 2)
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    return spawn("train", "mad4pg", *arguments, "--set=show_progress=false", preexec_fn=cap)


def test_a_cap_under_which_tensorflow_would_abort_is_named_at_once(tmp_path):
    status, _, err = capped(1.5, "--env=spread", f"--out={tmp_path}")
    assert status == 2 and "may have only the 1.5 GB of `ulimit -v`" in err


@pytest.mark.full
@pytest.mark.parametrize(("kind", "size"), [(resource.RLIMIT_AS, 3.2), (resource.RLIMIT_DATA, 2.2)])
@pytest.mark.parametrize(
    ("flags", "trains"),
    [
        ("--env=tests.environments.wide:Wide --steps=600 --set=samples_per_insert=2", True),
        ("--env=spread --env-arg=N=200 --steps=200 --set=samples_per_insert=2", True),
        ("--env=spread --set=batch_size=60000", False),
        ("--env=spread --env-arg=N=200 --set=batch_size=60000", False),
    ],
)
def test_under_a_cap_large_inputs_train_or_are_refused_by_name(flags, trains, kind, size, tmp_path):
    status, out, err = capped(size, *flags.split(), f"--out={tmp_path / 'run'}", kind=kind)
    if trains:
        assert status == 0 and " 0 updates" not in out, err
    else:
        assert status == 2 and f"{size} GB of `ulimit" in err and "batch_size" in err
        assert not (tmp_path / "run" / "metrics" / "trainer.csv").exists()
