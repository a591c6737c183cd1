import dataclasses

import numpy as np
import pytest

from covey.agents.registry import AGENTS
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.launchers import transfer
from covey.networks.names import for_group
from covey.runs.snapshots import Snapshot
from tests.conformance.investment import Investment
from tests.conformance.variants import small_builder
from tests.launchers.test_transfer import snapshot_of


def test_plain_names_stay_and_others_stay_apart():
    assert for_group("group", "Red_kind1") == "group_Red_kind1"
    assert len({for_group("group", name) for name in ("猫", "犬", "é", "e", "a-b", "a b")}) == 6


@pytest.mark.parametrize(
    "agent", [x if x == "maac" else pytest.param(x, marks=pytest.mark.full) for x in AGENTS]
)
def test_groups_in_any_alphabet_are_exported_and_transferred(agent, tmp_path):
    builder = small_builder(agent)
    source = EnvironmentSource(Investment, {"continuous_actions": agent == "refer"})
    facts = profile(source, builder.needs_state)
    builder = builder.with_config(builder.resolve(facts, 1000))
    (group,) = facts.spec.groups.values()
    groups = {x: dataclasses.replace(group, agents=(f"{x}_0",)) for x in ("犬", "猫")}
    spec = dataclasses.replace(facts.spec, groups=groups)
    old, new = (builder.make_trainer(spec, iter(()), seed=0) for _ in range(2))
    path = snapshot_of(old, tmp_path / "snapshot")

    snapshot = Snapshot(path)
    assert snapshot(spec.blank_view(1), snapshot.initial_memory(1))[0].keys() == groups.keys()
    assert f"loaded the policy of 猫 from {path}" in transfer.initialise(new, {"猫": path})
    for name, group_was_loaded in (("猫", True), ("犬", False)):
        names = [x for x in old.save() if x.startswith(f"online/policy/{for_group('group', name)}")]
        before, after = old.save(), new.save()
        assert all(np.array_equal(before[x], after[x]) for x in names) == group_was_loaded
