"""Covey's wheel beside the newest and the oldest dependencies that it allows."""

import json

import pytest

from tests.test_install import CHECKOUT, run


@pytest.mark.full
@pytest.mark.parametrize("versions", ["highest", "lowest-direct"])
def test_it_trains_evaluates_reports_and_tunes(versions, tmp_path):
    covey = CHECKOUT / f".venv-{versions}/bin/covey"
    if not covey.exists():
        pytest.skip("needs `make ranges`")
    sweep = "--agents mad4pg mappo --envs pettingzoo:mpe2/simple_spread --seeds 1 --steps 600"
    run(covey, "sweep", *sweep.split(), "--jobs=1", "--out=runs", cwd=tmp_path)
    assert "mappo" in run(covey, "report", "runs", cwd=tmp_path)
    assert any(tmp_path.glob("runs/**/*.png"))
    (trained,) = tmp_path.glob("runs/*/mad4pg/seed-0")
    flags = "--episodes=3", "--json", "--video=play.mp4"
    scores = json.loads(run(covey, "evaluate", trained, *flags, cwd=tmp_path))
    assert scores["episode_length"] == 25 and scores["mean_return"] < 0
    assert (tmp_path / "play.mp4").stat().st_size
    search = "ddpg --env recall --steps 20 --trials 1 --seeds 2 --out search"
    assert "keeps them" in run(covey, "tune", *search.split(), cwd=tmp_path)
