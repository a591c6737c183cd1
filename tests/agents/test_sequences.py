"""Any off-policy agent can ask for sequences, through `covey.parts` alone."""

import numpy as np
import pytest

from benchmarks.rig import rig
from covey import parts
from tests.agents import own_vdn as vdn

CUES = "tests.stored.named:Cues"


@parts.settings
class Config(vdn.Config, parts.SequenceConfig):
    pass


class Remembering(vdn.VDN):
    config_type = Config

    def make_policy(self, spec):
        # A few units may all be 0 for an observation, and so leave the memory blank.
        return parts.DecentralisedPolicy(spec, layers=[64], memory=self.memory_layout)


@pytest.mark.parametrize("recurrent", [False, True])
def test_rows_are_sequences_with_the_memory_from_before_them(recurrent):
    values = {"recurrent": True, "sequence_length": 2, "memory_size": 3} if recurrent else {}
    with rig(agent=f"{__name__}:Remembering", env=CUES, batch_size=32, **values) as run:
        run.fill(200)
        batch = next(run.trainer._batches)

    assert batch.valid.shape[1:] == (32, 2 if recurrent else 1)
    assert ("memory" in batch.extras) == recurrent
    for group, memory in batch.extras.get("memory", {}).items():
        first = batch.view.first[group].numpy()[:, :, 0]
        real = batch.valid.numpy()[:, :, :1]
        assert memory.shape[-1] == 3 and (first & real).any() and (~first & real).any()
        assert np.abs(memory.numpy()[~first & real]).sum(axis=-1).min() > 0
