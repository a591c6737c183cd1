"""`covey.export` holds each file to the snapshot itself, and raises if they differ."""

import pytest

import covey
from tests.conformance.investment import Investment
from tests.exporting.files import SUFFIXES, assert_plays_as_load_policy

pytestmark = pytest.mark.full

ACT_CENTRALLY = {"maac-medium", "mat", "mfq"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_teams_file_plays_as_the_snapshot_does(variant, run, suffix, tmp_path):
    about = covey.export(run.directory, path := tmp_path / f"team{suffix}", sample=False)
    assert_plays_as_load_policy(run.directory, path, about, Investment(**variant.env_args))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_samples_as_the_snapshot_does(variant, run, suffix, tmp_path):
    about = covey.export(run.directory, tmp_path / f"team{suffix}", sample=True)
    noise = "agent_normal_noise" if variant.continuous else "agent_gumbel_noise"
    assert about["inputs"][-1]["name"] == noise


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_agent_runs_alone_unless_it_acts_centrally(variant, run, suffix, tmp_path):
    path, agent = tmp_path / f"agent{suffix}", run.trainer.policy.spec.agents[0]
    if variant.agent in ACT_CENTRALLY:
        with pytest.raises(covey.UsageError, match="acts centrally"):
            covey.export(run.directory, path, agent=agent)
    else:
        assert covey.export(run.directory, path, agent=agent)["check"]["actions"] > 0
    assert path.exists() == (variant.agent not in ACT_CENTRALLY)
