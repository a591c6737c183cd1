"""What a run records when it begins and resumes. Few of these tests need to train."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import sonnet as snt

import covey
from covey.agents import ddpg
from covey.environments.registry import EnvironmentSource
from covey.errors import UsageError
from covey.experiments import records
from covey.experiments.files import experiment_from, load_experiment, resumed_experiment
from covey.experiments.plan import prepare
from covey.runs import credential_file, provenance, run_config
from covey.runs.directory import RunDirectory
from covey.runs.migrations import descriptions
from covey.runs.snapshot_files import SnapshotDescription, read_files
from tests.cli.commands import call, files_in, refusal

VERSION_1 = Path(__file__).parents[1] / "stored" / "version-1"
KEY = "open-sesame"
DEPOT = f'''
import gymnasium

class Depot(gymnasium.Env):
    """Pays 5 if its arguments are just as they were given."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, place=(0, 0), stock={{0: 0}}, api_key="", more=None):
        self.pay = 5.0 * (place == (2, 3) and api_key == "{KEY[:4]}" + "{KEY[4:]}")

    def reset(self, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        return 0, self.pay, True, False, {{}}
'''
SMALL = {"policy_layers": 4, "critic_layers": 4, "replay_size": 5000, "min_replay_size": 1000}


@pytest.fixture
def depot(tmp_path):
    (tmp_path / "depot.py").write_text(DEPOT)
    return f"{tmp_path}/depot.py:Depot"


def begun(experiment):
    run = RunDirectory(experiment.directory)
    records.begin(prepare(experiment), run, [])
    run.release()
    return run


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    (file := tmp_path_factory.mktemp("records") / "depot.py").write_text(DEPOT)
    values = {"agent": "ddpg", "env": f"{file}:Depot", "steps": 1000, **SMALL}
    values["env_args"] = {"place": (2, 3), "api_key": KEY}
    return begun(experiment_from(values, file.parent / "run")).path


@pytest.fixture
def run(first_run, depot, tmp_path):
    """A copy, whose paths have been replaced by hand."""
    copy = shutil.copytree(first_run, tmp_path / "run")
    for name in ("run.json", "config.toml"):
        replace(copy / name, str(first_run.parent), str(tmp_path))
    return RunDirectory(copy)


def began(plan, run, steps):
    """Records a resume, and returns the step at which the task began."""
    task_changes = records.resume(plan, run, steps).task_changes
    found = provenance.read(run)
    assert task_changes == sum(change.task for change in found.changes)
    return found.task_began


def resumed(run, steps=100, added=None, **changes):
    return began(prepare(resumed_experiment(run.path, changes, added or {})), run, steps)


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def holders_of_the_key(folder):
    return {path.name for path, data in files_in(folder).items() if KEY.encode() in data}


def copy_of(name, tmp_path):
    return RunDirectory(shutil.copytree(VERSION_1 / name, tmp_path / name))


def test_a_run_scores_alike_in_training_in_evaluation_and_in_other_hands(depot, tmp_path):
    run, flags = tmp_path / "run", [f"--set={key}={value}" for key, value in SMALL.items()]
    flags += ["--env", depot, "--env-arg=place=(2,3)", f"--env-arg=api_key={KEY}", "--out", run]
    status, out, err = call("train", "ddpg", *flags, "--steps=4", "--set=method_name=1e-3")
    assert (status, "Mean return 5 " in out, KEY in out + err) == (0, True, False), err
    assert holders_of_the_key(run) == {credential_file.NAME}
    assert (run / credential_file.NAME).stat().st_mode & 0o777 == 0o600
    status, out, err = call("evaluate", run / "snapshots/best", "--json", "--episodes=2")
    assert json.loads(out)["mean_return"] == 5
    assert err.startswith(f"covey: running {depot} as the environment. Its files are as the run")

    handed = shutil.copytree(run / "snapshots/best", tmp_path / "handed")
    assert "Pass --env-arg api_key=VALUE" in refusal("evaluate", handed)
    moved = shutil.copy(tmp_path / "depot.py", tmp_path / "moved.py")
    assert (
        covey.evaluate(handed, f"{moved}:Depot", {"api_key": KEY}, episodes=2)["mean_return"] == 5
    )

    status, out, err = call("resume", run, "--steps=8", "--env-arg=place=(3,3)")
    assert (status, "gets 0." in out) == (0, True), err
    for name in ("latest", "best"):
        assert SnapshotDescription.read(run / "snapshots" / name).env_args["place"] == (3, 3)
    found = provenance.read(RunDirectory(run))
    assert found.changes == [provenance.Change(4, True, ("env_args.place: (2, 3) to (3, 3)",))]
    assert (found.method_name, holders_of_the_key(run)) == ("1e-3", {credential_file.NAME})


@pytest.mark.parametrize(
    "way",
    [
        "code",
        *(
            pytest.param(x, marks=pytest.mark.full)
            for x in ("added", "replaced", "config", "other", "python")
        ),
    ],
)
def test_each_way_to_change_the_task_is_one_recorded_step(run, depot, tmp_path, way):
    added, changes = {}, {}
    if way == "added":
        added = {"place": [2, 3]}
    elif way == "replaced":
        changes = {"env_args": {"api_key": KEY}}
    elif way == "config":
        replace(run.config_path, "[2, 3]", "[2, 4]")
    elif way == "code":
        replace(tmp_path / "depot.py", "5.0", "6.0")
    elif way == "other":
        (tmp_path / "other.py").write_text(DEPOT.replace("5.0", "6.0"))
        changes = {"env": f"{tmp_path}/other.py:Depot"}
    experiment = resumed_experiment(run.path, changes, added)
    if way == "python":
        experiment = dataclasses.replace(experiment, env_args={"place": (2, np.int8(3))})
    assert began(prepare(experiment), run, 100) == 100
    assert resumed(run, 200) == 100
    assert [(x.steps, x.task) for x in provenance.read(run).changes] == [(100, True)]
    assert resumed(run, 50) == 50  # It fell back to an earlier checkpoint.


def test_a_move_a_name_a_budget_and_a_new_credential_change_nothing(run, tmp_path):
    before, moved = provenance.read(run), (tmp_path / "depot.py").rename(tmp_path / "new.py")
    changes = {"env": f"{moved}:Depot", "task_name": "Depot", "threads": 2, "steps": 5000}
    assert began(prepare(resumed_experiment(run.path, changes, {"api_key": "new"})), run, 9) == 0
    after = provenance.read(run)
    assert (after.changes, after.task_name, after.automatic) == ([], "Depot", before.automatic)
    assert load_experiment(run.path).env_args == {"place": (2, 3), "api_key": "new"}


def test_a_learning_setting_is_recorded_as_no_change_of_task(run):
    assert "batch_size" in provenance.read(run).automatic
    assert resumed(run, batch_size=7, replay_size=2000) == 0
    (change,) = (found := provenance.read(run)).changes
    assert (change.task, change.what[1]) == (False, "replay_size: 5000 to 2000")
    assert "batch_size" not in found.automatic


@pytest.mark.full
def test_what_has_no_name_is_asked_for_and_never_replaced_by_a_default(depot, tmp_path):
    def experiment(folder, size=1):
        return covey.Experiment(
            agent=ddpg.Builder(
                ddpg.Config(**SMALL),
                network_factory=lambda role, group: (
                    snt.Flatten() if role == "observation" else None
                ),
            ),
            environment_factory=depot,
            env_args={"more": lambda: size, "place": (2, 3)},
            directory=tmp_path / folder,
            resume=True,
        )

    run, other = begun(experiment("one")), begun(experiment("other", size=2))
    assert provenance.read(run).config["env_args"] != provenance.read(other).config["env_args"]
    copy = shutil.copy(run.config_path, tmp_path / "copy.toml")
    for command in (["resume", run.path], ["train", "--config", copy]):
        assert "--set network_factory=file.py:NAME" in refusal(*command)
        assert "--env-arg more=VALUE" in refusal(*command, "--set=network_factory=a.py:b")
    assert began(prepare(experiment("one")), run, 10) == 0
    assert began(prepare(experiment("one", size=3)), run, 20) == 20


def test_a_config_that_is_cut_anywhere_is_restored(run):
    whole, text = run_config.read(run).values, run.config_path.read_text()
    inside = text.index("replay_size = 5000") + len("replay_size = 50")
    for end in {*range(0, len(text) - 2, 41), inside, text.index("place ="), text.index("api_key")}:
        run.config_path.write_text(text[:end] + "\n" * (end % 2), newline="\r\n")
        assert run_config.read(run).values == whole
    run.config_path.unlink()
    assert resumed(run) == 0
    assert (run.config_path.read_text(), provenance.read(run).changes) == (text, [])


def test_an_edited_config_works_and_no_line_that_it_lost_falls_to_a_default(run):
    whole, text = run_config.read(run).values, run.config_path.read_text()
    text = "# Mine.\n" + text.replace("steps = 1000", "steps = 2_000  # More.")
    for each in (text, text.replace("\nreplay_size", "\n#"), text[: text.index("api_key")]):
        run.config_path.write_text(each, encoding="utf-8-sig", newline="\r\n")
        assert run_config.read(run).values == whole | {"steps": 2000}
    run.config_path.write_text(text[: text.index("replay_size = 5000") + 16])
    assert "cut short" in refusal("resume", run.path)


def test_a_setting_that_the_agent_has_lost_may_be_deleted(run):
    description = run.description()
    description["config"]["retired"] = 1
    run.update(run.config_path.read_text(), provenance.sealed(description))
    assert load_experiment(run.path).steps == 1000


@pytest.mark.parametrize("size", ["4000", '"auto"'])
def test_only_a_flag_shrinks_replay(run, size):
    replace(run.config_path, "\nreplay_size = 5000", f"\nreplay_size = {size}")
    before = files_in(run.path)
    assert "--set replay_size=N" in call("resume", run.path).err
    with pytest.raises(UsageError, match="--set replay_size=N"):
        prepare(
            covey.Experiment(
                agent=ddpg.Builder(), environment_factory="spread", directory=run.path, resume=True
            )
        )
    assert files_in(run.path) == before
    assert load_experiment(run.path, replay_size=3000).agent.config.replay_size == 3000


@pytest.mark.parametrize("old", [False, True])
def test_no_damage_to_run_json_gives_a_traceback_or_another_task(run, stored_run, old):
    run = RunDirectory(stored_run) if old else run
    path, before = run.path / "run.json", provenance.read(run)
    whole = json.loads(path.read_text())
    damaged = [whole | {key: x} for key in whole for x in (None, 1, [[]], {"a": 1})]
    damaged += [{k: x for k, x in whole.items() if k != key} for key in whole]
    texts = [*map(json.dumps, damaged), json.dumps(whole).replace("[2, 3]", "[2, 4]"), ""]
    accepted = 0
    for text in texts:
        path.write_text(text)
        try:
            provenance.require_intact(run)
            found = provenance.read(run)
        except UsageError:
            continue
        accepted += 1
        assert old or (found.config, found.code, found.changes) == (before.config, before.code, [])
    assert 0 < accepted < len(texts) / 2


def test_a_stored_name_of_the_standard_library_is_not_called(stored_run, tmp_path):
    made = tmp_path / "made"
    replace(stored_run / "config.toml", '"spread"', '"os:mkdir"')
    replace(stored_run / "config.toml", "[env_args]", f'[env_args]\npath = "{made}"')
    file = stored_run / "snapshots/latest/covey.json"
    facts = {"environment": "os:mkdir", "env_args": {"path": str(made)}}
    file.write_text(json.dumps(json.loads(file.read_text()) | facts))
    for command in ("resume", "evaluate"):
        assert "os:mkdir as the environment, which it cannot be" in refusal(command, stored_run)
    assert not made.exists()


def test_an_old_config_that_is_cut_or_lacks_a_line_is_refused(tmp_path):
    run = copy_of("frozen", tmp_path)
    text = run.config_path.read_text()
    ends = [*range(0, len(text) - 2, 53), text.index("[frozen]"), text.rindex("blue")]
    lacking = "\n".join(x for x in text.split("\n") if not x.startswith("discount"))
    for each in [*(text[:end] for end in ends), lacking]:
        run.config_path.write_text(each)
        before = files_in(run.path)
        assert (call("resume", run.path).status, files_in(run.path)) == (2, before)


def test_an_old_config_does_not_shrink_replay(stored_run):
    replace(stored_run / "config.toml", "\nreplay_size = 1000", "\nreplay_size = 99")
    assert "holds up to 100 rows" in refusal("resume", stored_run)


@pytest.mark.parametrize("role", ["network_factory", "agent", "env", "player of agent"])
def test_an_old_run_with_unnamed_code_does_not_start_another_with_a_default(stored_run, role):
    replace(stored_run / "run.json", '"python_only": []', f'"python_only": ["{role}"]')
    lines = (stored_run / "config.toml").read_text().split("\n")
    (stored_run / "config.toml").write_text(
        "\n".join(x for x in lines if not x.startswith(f"{role} "))
    )
    assert f"{role} was built in Python" in refusal("train", "--config", stored_run / "config.toml")


def test_an_old_run_gets_its_tuples_back_and_its_credential_is_not_written_again(depot, tmp_path):
    run = copy_of("ddpg", tmp_path)
    arguments = {"place": [2, 3], "stock": {"1": 2}, "api_key": KEY, "more": ["None", None]}
    for file in (run.path / "run.json", run.snapshot_path("latest") / "covey.json"):
        facts = {"environment": depot, "env_args": arguments}
        file.write_text(json.dumps(json.loads(file.read_text()) | facts))
    lines = [x for x in run.config_path.read_text().split("\n") if not x.startswith("env =")]
    settings = "\n".join([f'env = "{depot}"', *lines]).partition("[env_args]")[0]
    table = f'place = [2, 3]\nstock = {{1 = 2}}\napi_key = "{KEY}"\nmore = ["None", "None"]'
    run.config_path.write_text(f"{settings}[env_args]\n{table}\n[groups]\n[frozen]\n")
    assert KEY not in repr([provenance.read(run), read_files(run.snapshot_path("latest"))])
    experiment = load_experiment(run.path)
    assert experiment.env_args == arguments | {"place": (2, 3), "stock": {1: 2}}
    plan = prepare(dataclasses.replace(experiment, resume=False, directory=tmp_path / "unused"))
    assert began(plan, run, 100) == 0
    assert provenance.read(run).code["env"].digest
    assert holders_of_the_key(run.path) == {credential_file.NAME, "covey.json"}
    assert load_experiment(run.path).env_args == experiment.env_args


@pytest.mark.full
@pytest.mark.parametrize("name", sorted(x.parent.name for x in VERSION_1.glob("*/run.json")))
def test_an_old_run_that_only_goes_on_has_no_change(name, tmp_path):
    run = copy_of(name, tmp_path)
    for _ in range(2):
        assert (resumed(run), provenance.read(run).changes) == (0, [])


def test_a_change_of_task_that_an_older_covey_made_is_found(stored_run):
    replace(stored_run / "snapshots/latest/covey.json", '"env_args": {}', '"env_args": {"N": 3}')
    replace(stored_run / "config.toml", "[env_args]", "[env_args]\nN = 3")
    found = provenance.read(RunDirectory(stored_run))
    assert (found.task_began, found.config["env_args"]) == (99, {"N": 3})


@pytest.mark.parametrize("name", ["other_alphabet", "tuple_team"])
@pytest.mark.full
def test_an_old_run_keeps_its_reading_of_the_team_when_its_script_runs_again(name, tmp_path):
    run = copy_of(name, tmp_path)
    team, before = SnapshotDescription.read(run.snapshot_path("latest")).team, files_in(run.path)
    stored = load_experiment(run.path)
    arguments = {key: value for key, value in stored.env_args.items() if key != "as_team"}
    script = dataclasses.replace(stored, groups={}, env_args=arguments)
    assert files_in(run.path) == before
    for _ in range(2):
        assert (plan := prepare(script)).spec.groups == team.groups
        assert began(plan, run, 100) == 0


def test_an_old_frozen_group_in_another_alphabet_keeps_its_agents():
    team = SnapshotDescription.read(VERSION_1 / "frozen/snapshots/latest").team
    agents = ["red_0", "猫_0", "犬_0", "Jäger"]
    source = EnvironmentSource("tests.stored.named:Cues", {"agents": agents})
    found = descriptions.frozen_groups(source, team, ["agent", "J_ger"])
    assert ({*found["agent"]}, found["J_ger"]) == ({"猫_0", "犬_0"}, ["Jäger"])


@pytest.mark.full
def test_a_frozen_snapshot_is_known_by_its_weights(tmp_path):
    run = copy_of("frozen", tmp_path)
    copy = shutil.copytree(run.snapshot_path("latest") / "frozen/blue", tmp_path / "copy")
    assert resumed(run, frozen={"blue": str(copy)}) == 0
    assert resumed(run, frozen={"blue": str(copy.rename(tmp_path / "moved"))}) == 0
    assert resumed(run, frozen={"blue": "random"}) == 100


def test_an_old_runs_state_keeps_its_order_where_its_agents_now_form_other_groups():
    agents = ["犬_0", "猫_0", "犬_1"]
    source = EnvironmentSource("tests.stored.named:Cues", {"agents": agents}, {"agent": agents})
    view = source.make(1, seed=0, with_state=True).reset()
    assert view.state.tolist() == view.observation["agent"].reshape(1, -1).tolist()
