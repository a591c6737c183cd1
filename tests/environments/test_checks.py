import numpy as np
import pytest

from covey.environments.checks import require_finite
from covey.errors import NonFiniteError
from tests.environments import awkward
from tests.environments.playing import make


def test_each_field_is_named_with_its_agent():
    spec = make(awkward.NestedObservations, with_state=True).spec
    view, reward = spec.blank_view(3), spec.per_agent(3, fill=np.float32(0))
    require_finite(spec, view, reward)
    for array, value, message in [
        (view.state[2], np.nan, "global state holds nan"),
        (reward["agent"][1], -np.inf, "'agent_1' -inf in its reward"),
        (view.observation["agent"]["pair"][1][2, 0], np.nan, r"'agent_0' nan .*\['pair'\]\[1\]"),
    ]:
        array[1] = value
        with pytest.raises(NonFiniteError, match=message):
            require_finite(spec, view, reward)
