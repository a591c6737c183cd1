"""What the executors of the MAAC family say of how likely their actions were."""

import numpy as np
import pytest

from covey.agents import maac
from covey.types import ENTROPY
from tests.trainers.maac_acting import Actor, view_of
from tests.trainers.maac_parts import learner_of

pytestmark = pytest.mark.xdist_group("maac")


@pytest.mark.parametrize(("updates", "chances"), [(0, [1 / 2, 0, 1 / 2]), (1, [1 / 5, 0, 4 / 5])])
def test_a_steps_entropy_is_of_the_legal_choices_that_it_sampled_among(updates, chances):
    learner, head = learner_of(maac), "online/policy/group_scouts/head"
    weights = {
        f"{head}/w": 0 * learner.start[f"{head}/w"],
        f"{head}/b": np.log(np.float32([[1, 2, 4]])),
    }
    view = view_of(1000, first=True)
    view.legal["scouts"][..., 1] = False
    actor = Actor(learner, 1000, weights | {"updates": np.int64(updates)}, view)
    chosen = actor.step()["scouts"][..., 0]
    assert np.bincount(chosen.ravel()) / chosen.size == pytest.approx(chances, abs=0.03)
    assert actor.records[0].extras[ENTROPY]["scouts"] == pytest.approx(
        -np.log(np.take(chances, chosen))
    )
