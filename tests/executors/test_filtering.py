"""What an executor with fault filters acts on and stores."""

import numpy as np
import pytest

from covey.agents import maac_medium
from covey.executors.maac.filtering import FILTERED, UNFILTERED
from covey.types import ENTROPY
from tests.trainers.maac_acting import Actor, view_of
from tests.trainers.maac_parts import learner_of

pytestmark = pytest.mark.xdist_group("maac")

COPIES = 32
# The autoencoders rebuild everything as 0, so the tower's 5, 6 and 7 are faults.
SEEN = [0.5, 5.0, 6.0, 0.25, 7.0, 0.75]


@pytest.fixture(scope="module")
def played():
    """Returns the records of two episodes, and the tower's logits in the first copy.

    The first episode ends on reaching a fault, and the second opens with one. The weights are one
    update short of the warm-up for two steps.
    """
    learner = learner_of(maac_medium)
    start = {name: 0 * x for name, x in learner.start.items() if "/decoder/" in name}
    start["online/policy/group_scouts/head/b"] = np.float32([[0, 0, 100]])
    views = [view_of(COPIES, first=t in (0, 4), tower=x) for t, x in enumerate(SEEN)]
    actor = Actor(learner, COPIES, start | {"updates": np.int64(4)}, views[0])
    explore, logits = actor.executor._explore, []

    def watched(view, decision):
        logits.append(decision.outputs["tower"][0, 0].tolist())
        return explore(view, decision)

    actor.executor._explore = watched
    actor.step(views[1])
    actor.step(views[2])
    learner.restarted(start | {"updates": np.int64(5)})
    actor.executor.update()
    actor.step(views[3])
    actor.step(view_of(COPIES, tower=9.0), over=True, restart=views[4])
    actor.step(views[5])
    return actor.records, logits


def towers(observations):
    return [np.unique(x["tower"]).item() for x in observations]


def test_both_views_of_a_step_are_stored_as_the_filter_passed_them(played):
    records, _ = played
    assert towers(x.view.observation for x in records) == [0.5, 0.5, 0.5, 0.25, 0]
    assert towers(x.reached.observation for x in records) == [0.5, 0.5, 0.25, 0.25, 0.75]


def test_the_policy_acts_on_the_last_accepted_observation(played):
    _, logits = played
    assert logits[0] == logits[1] == logits[2] != logits[3]


def test_the_unfiltered_observation_is_stored_beside_them(played):
    records, _ = played
    assert towers(x.extras[UNFILTERED] for x in records) == SEEN[:-1]
    assert records[0].extras.keys() == {ENTROPY, UNFILTERED, FILTERED}


def test_until_the_warm_up_ends_play_is_random_and_is_marked_as_unfiltered(played):
    records, _ = played
    assert towers(x.extras[FILTERED] for x in records) == [False] * 2 + [True] * 3
    options = [np.unique(x.action["scouts"]).tolist() for x in records]
    assert options == [[0, 1, 2]] * 2 + [[2]] * 3
