import numpy as np
import pytest

import covey
from tests.conformance.variants import has_setting


def test_a_run_shows_its_critics_attention_or_says_that_it_has_none(run, variant):
    if not has_setting(variant.agent, "attention"):
        with pytest.raises(covey.UsageError, match="has no attention critic: maac, "):
            covey.attention_weights(run.directory)
        return
    found = covey.attention_weights(run.directory, episodes=20)
    assert found.agents == ("agent_0", "agent_1")
    assert np.unique(found.episode).tolist() == list(range(20))
    assert found.observations["agent_1"].shape == (len(found.episode), 4)
    together = found.present.all(axis=1)
    assert 0 < together.mean() < 1
    # Each of two agents can look only at the other, and one who is alone at nobody.
    expected = together[:, None, None, None] * (1 - np.eye(2))[..., None] * np.ones(2)
    np.testing.assert_array_equal(found.weights, expected)
