"""Padding and absent agents may hold anything. Arrays here are `[updates, batch, time, ...]`."""

import numpy as np
import tree

from covey.trainers.nfsp.trainer import RESPONSES
from covey.types import Rollout
from tests.conformance.test_resuming import assert_equal_arrays


def with_padding(batches):
    valid = batches.valid.copy()
    valid[:, ::4] = False
    return batches._replace(valid=valid)


def spoiled(real, nest):
    """Returns `[*real.shape, ...]` arrays with rubbish wherever the bool `real` is false."""

    def spoil(values):
        rubbish = {"f": np.nan, "b": ~values.astype(bool)}.get(values.dtype.kind, values == 0)
        kept = real.reshape(real.shape + (1,) * (values.ndim - real.ndim))
        return np.where(kept, values, rubbish).astype(values.dtype)

    return tree.map_structure(spoil, nest)


def spoiled_by_group(real, nests):
    return {name: spoiled(real[name], nest) for name, nest in nests.items()}


def spoiled_view(real, view):
    present = {name: x & real[..., None] for name, x in view.present.items()}
    return view._replace(
        observation=spoiled_by_group(present, view.observation),
        legal=spoiled_by_group(present, view.legal),
        first=spoiled_by_group(present, view.first),
        present=spoiled(real, view.present),
        state=spoiled(real, view.state),
    )


def with_rubbish(batches, has_team_critic):
    """A team's critic counts the rewards of absent agents."""
    view, valid = batches.view, batches.valid
    steps = valid.shape[2]
    acted = {name: x[:, :, :steps] & valid[..., None] for name, x in view.present.items()}
    at_first_step = {name: x[:, :, 0] for name, x in acted.items()}
    if isinstance(batches, Rollout):
        real_view, reached = valid, spoiled_view(valid, batches.reached)
        batches = batches._replace(reached=reached, over=spoiled(valid, batches.over))
    else:
        real_view = np.concatenate([valid[:, :, :1], valid], axis=2)
    paid = dict.fromkeys(acted, valid) if has_team_critic else acted
    return batches._replace(
        view=spoiled_view(real_view, view),
        reward=spoiled_by_group(paid, batches.reward),
        **{
            field: spoiled_by_group(acted, getattr(batches, field))
            for field in ("action", "discount", "last")
        },
        team_discount=spoiled(valid, batches.team_discount),
        extras=batches.extras
        | {
            key: spoiled_by_group(at_first_step if key == "memory" else acted, nests)
            for key, nests in batches.extras.items()
            if key != RESPONSES  # They are rows of another table.
        },
    )


def state_and_metrics(run, batches):
    run.trainer.take_metrics()
    return run.state_after(batches) | run.trainer.take_metrics()


def test_what_padding_and_absent_agents_hold_changes_no_variable_and_no_metric(run):
    batches = with_padding(run.batches)
    rubbish = with_rubbish(batches, run.builder.has_team_critic)
    assert np.isnan(rubbish.discount["agent"][batches.valid]).any()  # Some agents were absent.
    assert_equal_arrays(state_and_metrics(run, rubbish), state_and_metrics(run, batches))


def test_what_present_agents_hold_does_change_the_variables(run):
    richer = run.batches._replace(reward=tree.map_structure(lambda x: x + 1, run.batches.reward))
    usual, changed = run.state_after(run.batches), run.state_after(richer)
    assert any(not np.array_equal(usual[name], changed[name]) for name in usual)


def test_a_batch_of_nothing_but_padding_leaves_the_variables_finite(run):
    padding = run.batches._replace(valid=np.zeros_like(run.batches.valid))
    empty = with_rubbish(padding, run.builder.has_team_critic)
    assert all(np.isfinite(array).all() for array in run.state_after(empty).values())
