"""A setting has one meaning in every agent, and trainers never meet one that is still open."""

import collections

import pytest

from covey.agents import registry
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.settings import AUTO, as_values, build, fields_of
from covey.trainers import config as shared
from tests.stored.named import Cues

SHARED = {
    name: cls
    for cls in reversed([x for x in vars(shared).values() if hasattr(x, "unused_settings")])
    for name in fields_of(cls)
}


def test_agents_take_a_shared_setting_from_the_class_that_declares_it():
    strangers = collections.defaultdict(list)
    for agent in registry.AGENTS:
        cls = registry.config_type(agent)
        for name in fields_of(cls).keys() & SHARED.keys() - {"updates_per_call"}:
            if not issubclass(cls, SHARED[name]):
                strangers[agent].append(name)
    assert {"discount", "target_update_period", "max_gradient_norm"} <= SHARED.keys()
    assert strangers == {}


@pytest.mark.parametrize("agent", registry.AGENTS)
def test_resolve_chooses_every_automatic_setting_that_counts(agent):
    cls, continuous = registry.config_type(agent), "discrete" not in registry.AGENTS[agent].actions
    wanted = {"limits": {"cost": 1}, "recurrent": agent != "nfsp"}
    config = build(cls, {name: x for name, x in wanted.items() if name in fields_of(cls)})
    builder = registry.builder_type(agent)(config)
    facts = profile(EnvironmentSource(Cues, {"continuous": continuous}), builder.needs_state)
    still_open = {k for k, x in as_values(builder.resolve(facts, 1000)).items() if x == AUTO}
    assert AUTO in as_values(config).values()
    assert still_open <= {"v_min", "v_max"}  # Their type has None: the range follows the returns.
