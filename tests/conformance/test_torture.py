"""Kills, full disks and damaged files at random moments, for every family and launcher.

After each fault, a copy of the run must resume from a whole checkpoint with nothing lost, or be
refused with nothing changed. pytest's summary counts the faults and their outcomes.
"""

import contextlib
import dataclasses
import json
import os
import shutil
import signal
import subprocess
import time
import zlib

import numpy as np
import psutil
import pytest

from covey.runs import damage
from covey.runs.directory import RunDirectory
from tests.cli.commands import call, files_in
from tests.conformance import investment
from tests.conformance.variants import has_setting, small_settings
from tests.launchers import machines
from tests.runs.faults import DAMAGES
from tests.second_host import two_hosts

pytestmark = pytest.mark.full

FAMILIES = "mad4pg", "refer", "maac", "mappo", "lica"
LOCK = ".covey-lock"


@dataclasses.dataclass(frozen=True)
class Saved:
    """A checkpoint, as JSON and NumPy alone read it."""

    steps: int
    state: dict
    replay: dict
    files: set
    due: set  # The steps of the weights that wait for their evaluation.

    @classmethod
    def all_in(cls, run):
        """Returns those that are whole, newest first."""
        found = []
        for path in sorted(run.glob("checkpoints/checkpoint-*.json"), reverse=True):
            with contextlib.suppress(Exception):
                found.append(cls.read(path))
        return found

    @classmethod
    def read(cls, path):
        manifest, replay = json.loads(path.read_text()), {}
        files = [manifest["state"], *(x for each in manifest["replay"].values() for x in each)]
        for file in files:
            assert zlib.crc32((path.parent / file["name"]).read_bytes()) == file["checksum"]
        for table, segments in manifest["replay"].items():
            for segment in segments:
                arrays = np.load(path.parent / segment["name"])
                real = arrays["valid"].any(axis=1)[-segment["rows"] :]  # A queue is padded.
                for name, rows in arrays.items():
                    key = table, name
                    replay[key] = replay.get(key, b"") + rows[-segment["rows"] :][real].tobytes()
        state = {k: x.tobytes() for k, x in np.load(path.parent / files[0]["name"]).items()}
        learned = {
            name: x for name, x in state.items() if not name.startswith(("best/", "candidates/"))
        }
        due = {int(name.split("/")[1]) for name in state if name.startswith("candidates/")}
        replay = {key: rows for key, rows in replay.items() if rows}
        return cls(manifest["progress"]["steps"], learned, replay, {x["name"] for x in files}, due)


def contents(run):
    return {str(k.relative_to(run)): x for k, x in files_in(run).items() if k.name != LOCK}


def lines_of(texts):
    return {line for name, text in texts.items() if name.endswith(".csv") for line in text.split()}


def outcome_of_resume(run, whole):
    """Resumes with no steps left. `whole` are the checkpoints that the fault has spared."""
    before = contents(run)
    steps = whole[0].steps if whole else 10**9
    status, _, err = call("resume", run, f"--steps={steps}", "--set=final_episodes=2")
    after = contents(run)
    if status == 2:
        assert {k: x for k, x in before.items() if "covey-" not in k}.items() <= after.items(), err
        assert not any(name.startswith("backups") for name in after.keys() - before.keys()), err
        return "refused"
    assert status == 0, err
    now = Saved.read(run / "checkpoints/checkpoint.json")
    assert (now.steps, now.state, now.replay) == (steps, whole[0].state, whole[0].replay), err
    assert whole[0].due <= {x["steps"] for x in RunDirectory(run).metric_rows("evaluation")}, err
    assert lines_of(before) <= lines_of(after), err
    newest = max(name for name in whole[0].files if name.startswith("state"))[6:12]
    for name, data in before.items():
        number = name.partition("-")[2][:6]
        unfinished = f"checkpoints/.saving-{number.lstrip('0')}" in before
        if name.endswith(".npz") and number >= newest and not unfinished:
            assert data in after.values(), f"{name} is lost: {err}"
    assert [x for x in damage.problems(RunDirectory(run)) if "lost rows" not in x] == [], err
    return "resumed"


class Torture:
    def __init__(self, agent, launcher, machine, disk, scratch, note):
        self._machine, self._disk, self._scratch, self._note = machine, disk, scratch, note
        self._rng = np.random.default_rng([*agent.encode(), *launcher.encode()])
        self._agent, self.run = agent, disk / "run"
        self._launcher = "--launcher", launcher, "--executors", 1

    def start(self):
        """Returns the command once the run has trained, and saved twice more."""
        arguments = ["resume", self.run] if self.run.exists() else self._first_arguments()
        enough = self._saves() + 2
        command = self._machine.start("-m", "covey", *arguments, *self._launcher)
        command.wait_for((self.run / "metrics/trainer.csv").exists)
        command.wait_for(lambda: self._saves() >= enough)
        time.sleep(self._rng.uniform(0, 1))
        return command

    def kill(self, command, in_a_save):
        if in_a_save:
            moment = self._rng.choice(["checkpoints/.saving-*", "snapshots/.*-scratch"])
            deadline = time.monotonic() + 120
            while not any(self.run.glob(moment)):
                assert time.monotonic() < deadline, command.stderr
        for process in self._machine.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        command.wait()
        self._machine.assert_no_process_is_left(30)

    def fill_the_disk(self, command):
        ballast = self._disk / "ballast"
        spared, deadline = self._rng.integers(30_000), time.monotonic() + 120
        with ballast.open("wb") as file:
            # A save frees the room of an old checkpoint, so the disk goes on filling.
            while command.process.poll() is None:
                assert time.monotonic() < deadline, command.stderr
                room = shutil.disk_usage(self._disk).free - spared
                with contextlib.suppress(OSError):  # The run may have taken some meanwhile.
                    os.posix_fallocate(file.fileno(), ballast.stat().st_size, room)
                    spared //= 2
                time.sleep(0.05)
        ballast.unlink()
        assert command.wait() == 1 and "Make room" in command.stderr, command.stderr
        self._machine.assert_no_process_is_left(30)

    def damage_a_file_under(self, command):
        """The run replaces its files meanwhile, so it may take several tries."""
        while True:
            with contextlib.suppress(FileNotFoundError, ValueError):
                name, kind = self._rng.choice(self._names()), self._rng.choice(list(DAMAGES))
                DAMAGES[kind](self.run / name, self._rng)
                break
        enough = self._saves() + 1
        command.wait_for(lambda: self._saves() >= enough)

    def check(self, fault, may_refuse=False):
        with self._copy() as run:
            outcome = outcome_of_resume(run, Saved.all_in(run))
        assert may_refuse or outcome == "resumed"
        self._note(fault, outcome)

    def damage_each_file(self):
        saved, names = Saved.all_in(self.run), self._names()
        segments = [name for name in names if "replay-" in name]
        for name in (name for name in names if name not in segments[1:-2]):
            kind, file = self._rng.choice(list(DAMAGES)), os.path.basename(name)
            with self._copy() as run:
                DAMAGES[kind](run / name, self._rng)
                spared = [each for each in saved if file not in each.files]
                if file.startswith("checkpoint-") and file != self._copied_manifest():
                    spared = [x for x in spared if f"state-{file[11:17]}.npz" not in x.files]
                outcome = outcome_of_resume(run, spared)
            if name.startswith(("checkpoints", "snapshots")):
                assert outcome == ("resumed" if spared else "refused"), (name, kind)
            self._note(f"a file {kind}", outcome)

    def _copied_manifest(self):
        number = json.loads((self.run / "checkpoints/checkpoint.json").read_text())["number"]
        return f"checkpoint-{number:06d}.json"

    def _names(self):
        paths = (path.relative_to(self.run) for path in self.run.rglob("*"))
        shown = [x for x in paths if "/." not in f"/{x}" and x.parts[0] != "backups"]
        return sorted(str(x) for x in shown if (self.run / x).is_file())

    def _saves(self):
        names = [path.stem for path in self.run.glob("checkpoints/checkpoint-*.json")]
        return max((int(name[-6:]) for name in names), default=0)

    @contextlib.contextmanager
    def _copy(self):
        yield shutil.copytree(self.run, self._scratch / "run")
        shutil.rmtree(self._scratch / "run")

    def _first_arguments(self):
        settings = {"num_copies": 2, "evaluation_episodes": 2, "checkpoint_seconds": 0.3}
        settings |= {"evaluation_period": 200, "log_period": 50, "policy_layers": [4]}
        if has_setting(self._agent, "replay_size"):  # So that old rows leave the checkpoints.
            settings |= {"replay_size": 1000, "samples_per_insert": 2, "updates_per_call": 2}
        settings = small_settings(self._agent, **settings)
        return [
            *("train", self._agent, "--env", f"{investment.__file__}:Investment", "--steps=1e9"),
            f"--env-arg=continuous_actions={self._agent in ('mad4pg', 'refer')}",
            *(f"--set={name}={json.dumps(value)}" for name, value in settings.items()),
            f"--out={self.run}",
        ]


@pytest.fixture
def disk(tmp_path):
    """A small file system of its own, which can really be filled."""
    (path := tmp_path / "disk").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=64m", "covey-test", path]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        pytest.skip("a disk of its own needs the right to mount one")
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)


@pytest.mark.parametrize("launcher", ["local", machines.LAUNCHPAD, machines.RAY])
@pytest.mark.parametrize("agent", FAMILIES)
def test_no_fault_loses_anything(agent, launcher, disk, tmp_path, request):
    def note(fault, outcome):
        request.node.user_properties.append(("fault", f"{fault}: {outcome}"))

    with two_hosts() as hosts, machines.on(hosts) as (machine, _):
        torture = Torture(agent, launcher, machine, disk, tmp_path, note)
        torture.kill(torture.start(), in_a_save=True)
        torture.check("killed in a save")
        torture.fill_the_disk(torture.start())
        torture.check("a full disk")
        torture.kill(torture.start(), in_a_save=False)
        torture.check("killed at any moment")
        torture.damage_each_file()
        command = torture.start()
        torture.damage_a_file_under(command)
        torture.kill(command, in_a_save=False)
        torture.check("a file damaged under the run, which is then killed", may_refuse=True)
