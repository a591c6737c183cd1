"""A state that is an image reaches every critic that reads one through convolutions."""

import numpy as np
import pytest

import covey
from covey.launchers import local
from covey.runs.checkpoints import CheckpointStore
from tests.conformance.variants import make_builder, small_settings
from tests.environments import awkward


class Filmed(awkward.Plain):
    def state(self):
        return np.full((12, 16, 3), 200 * self.cue + self.time, np.uint8)


@pytest.mark.trains_long
@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        pytest.param("mappo", {}, marks=pytest.mark.full_on_310),
        pytest.param("mad4pg", {"critic": "state"}, marks=pytest.mark.full),
        pytest.param("lica", {}, marks=pytest.mark.full),
        pytest.param("qmix", {"min_replay_size": 50}, marks=pytest.mark.full),
        pytest.param("qplex", {"min_replay_size": 50}, marks=pytest.mark.full),
        pytest.param("multi-explore", {}, marks=pytest.mark.full),
    ],
)
def test_the_convolutions_learn(agent, settings, tmp_path):
    settings = small_settings(agent, **settings)
    settings.pop("state_layers", None)
    experiment = covey.Experiment(
        agent=make_builder(agent, settings),
        environment_factory=Filmed,
        env_args={"continuous_actions": False},
        steps=600,
        directory=tmp_path,
        settings=covey.RunSettings(num_copies=2, show_progress=False),
    )
    local.run(experiment)
    arrays = CheckpointStore(tmp_path / "checkpoints").latest().arrays
    (bias,) = (x for name, x in arrays.items() if name.startswith("online") and "conv_0/b" in name)
    assert bias.shape == (16,) and bias.any()
