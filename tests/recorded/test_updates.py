"""From fixed weights, batches and noise, each agent makes the updates that were recorded.

Other tests show that the updates are right. These show that they, and their names, do not change.
"""

import numpy as np
import pytest
import tree

from covey.agents import registry
from covey.environments.spec_files import spec_from_json
from covey.replay.tables import REPLAY
from covey.runs.migrations import configs, weights
from covey.runs.migrations.rows import completed_rows, migrated_rows
from covey.settings import build
from covey.trainers.nfsp.trainer import RESPONSES
from covey.trainers.rollouts import REPLAYED
from tests.recorded import recordings

NAMES = sorted(path.stem for path in recordings.HERE.glob("*.npz"))


def rows_of(layout, arrays, prefix=""):
    named = migrated_rows(
        {k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)}
    )
    leading = named["valid"].shape[:2]
    shapes = {name: (leading[1], *shape) for name, shape in layout.shapes.items()}
    named = completed_rows(named, shapes)
    return tree.unflatten_as(layout.structure, [named[name] for name in layout.names])


def batch_of(tables, arrays):
    batch = rows_of(tables[0].layout, arrays)
    if responses := [x for name, x in sorted(arrays.items()) if RESPONSES in name]:
        batch.extras[RESPONSES] = tuple(responses)
    for table in (x for x in tables[1:] if x.name == REPLAY):
        batch.extras[REPLAYED] = rows_of(table.layout, arrays, f"extras/{REPLAYED}/")
    return batch


def assert_alike(found, recorded):
    assert found.keys() == recorded.keys()
    # Other processors and TensorFlows round otherwise, and Adam magnifies that in small gradients.
    for name, values in recorded.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-3, atol=1e-5, err_msg=name)


def test_every_agent_has_a_recording():
    assert registry.AGENTS.keys() <= set(NAMES)


@pytest.mark.full
@pytest.mark.trains_long  # As they were recorded: without its optimiser, LLVM rounds otherwise.
@pytest.mark.parametrize("name", NAMES)
def test_the_updates_are_those_recorded(name):
    facts, parts = recordings.read(name)
    spec, agent = spec_from_json(facts["team"]), facts["agent"]
    config = build(registry.config_type(agent), configs.completed(facts["config"]))
    builder = registry.builder_type(agent)(config)
    before, after = (
        weights.migrated(parts[key], facts["format_version"], spec) for key in ("before", "after")
    )
    tables = builder.make_tables(spec)
    batches = [batch_of(tables, x) for key, x in sorted(parts.items()) if key.startswith("batch")]

    trainer = builder.make_trainer(spec, iter(batches), recordings.SEED)
    trainer.restore(before)
    trainer.progress = recordings.PROGRESS
    for _ in batches:
        trainer.step()

    # Those rewards are of the steps that executors reported, which no update makes.
    metrics = {k: x for k, x in parts["metrics"].items() if not k.startswith("intrinsic_reward_")}
    assert_alike(trainer.take_metrics(), metrics)
    assert_alike(trainer.save(), after)
