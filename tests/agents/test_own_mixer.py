"""A user's Sonnet module in the place of QMIX's mixer."""

import pytest
import sonnet as snt
import tensorflow as tf

import covey
from covey.agents import qmix, wqmix
from covey.launchers import local
from covey.runs.checkpoints import CheckpointStore
from tests.cli.commands import CHECKOUT, call, refusal, saved_steps
from tests.environments import awkward
from tests.launchers import machines
from tests.second_host import two_hosts
from tests.test_guides import blocks

CUES = "--env=tests.environments.awkward:Plain", "--env-arg=continuous_actions=false"


@pytest.fixture
def mixer_file(tmp_path):
    """The module that the docs show."""
    (code,) = blocks("agents/qmix.md", "python")
    (tmp_path / "mine.py").write_text(code)
    return tmp_path / "mine.py"


def weights_of(run, prefix):
    arrays = CheckpointStore(run / "checkpoints").latest().arrays
    return [x for name, x in sorted(arrays.items()) if name.startswith(prefix) and "mine/" in name]


@pytest.mark.full_on_310
def test_one_flag_trains_it_and_a_resume_says_that_it_runs_the_file(mixer_file, tmp_path):
    run, mixer = tmp_path / "run", f"--set=mixer={mixer_file}:Mine"
    outcome = call("train", "qmix", *CUES, mixer, "--steps=1500", f"--out={run}")
    assert outcome.status == 0, outcome.err
    assert covey.evaluate(run, episodes=10)["mean_return"] == awkward.LENGTH
    online, target = weights_of(run, "online"), weights_of(run, "target")
    assert online and all(x.any() and (x != y).any() for x, y in zip(online, target, strict=True))

    mixer_file.write_text(mixer_file.read_text().replace("softplus", "relu"))
    outcome = call("resume", run, "--steps=1510")
    assert (outcome.status, saved_steps(run)) == (0, 1510), outcome.err
    assert f"running {mixer_file}:Mine as the mixer. It differs from what" in outcome.err


class Dropping(snt.Module):
    def __init__(self, rate):
        super().__init__(name="mine")
        self.dropout, self.bias = snt.Dropout(rate), snt.Linear(1)

    def __call__(self, utilities, state, is_training):
        return tf.reduce_sum(utilities, 1, True) + self.bias(self.dropout(state, is_training))


@pytest.mark.parametrize(
    ("agent", "mixer"),
    [
        pytest.param(qmix, Dropping(0.1), marks=pytest.mark.full_on_310),
        pytest.param(wqmix, lambda: Dropping(0.1), marks=pytest.mark.full),
    ],
)
def test_from_python_it_needs_no_name_until_a_command_resumes_it(agent, mixer, tmp_path):
    experiment = covey.Experiment(
        agent=agent.Builder(mixer=mixer),
        environment_factory=awkward.Plain,
        env_args={"continuous_actions": False},
        steps=300,
        directory=tmp_path,
        settings=covey.RunSettings(show_progress=False, final_episodes=2),
    )
    assert local.run(experiment).updates > 0
    online, target = weights_of(tmp_path, "online"), weights_of(tmp_path, "target")
    assert online and all((x != y).any() for x, y in zip(online, target, strict=True))
    assert "--set mixer=file.py:NAME" in refusal("resume", tmp_path, "--steps=400")


class PerAgent(snt.Module):
    def __call__(self, utilities, state):
        return utilities


class OneArgument(snt.Module):
    def __call__(self, utilities):
        return tf.reduce_sum(utilities, axis=1)


def summed():
    return tf.add


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("PerAgent", "the mixer gives 2 numbers for a row"),
        ("OneArgument", "the mixer cannot be called with two arguments"),
        ("Dropping", "required positional argument: 'rate'"),
        ("summed", "the mixer is a function, not a Sonnet module"),
        ("CUES", "the mixer must be a Sonnet module"),
        ("Missing", "Missing"),
    ],
)
def test_one_that_cannot_mix_is_refused_before_a_run_is_begun(name, message, tmp_path):
    flags = *CUES, f"--set=mixer={__name__}:{name}", f"--out={tmp_path / 'run'}"
    assert message in refusal("train", "qmix", *flags)
    assert not (tmp_path / "run/run.json").exists()


@pytest.mark.full
@pytest.mark.parametrize("launcher", [machines.LAUNCHPAD, machines.RAY])
def test_it_reaches_a_trainer_in_another_process(launcher, mixer_file, tmp_path):
    flags = *CUES, f"--set=mixer={mixer_file}:Mine", "--steps=1000", f"--launcher={launcher}"
    with two_hosts() as hosts, machines.on(hosts) as (machine, _):
        arguments = "-m", "covey", "train", "qmix", *flags, "--out", tmp_path / "run"
        command = machine.start(*arguments, PYTHONPATH=str(CHECKOUT))
        assert command.wait() == 0, command.stderr
    assert [x.any() for x in weights_of(tmp_path / "run", "online")] == [True] * 4
