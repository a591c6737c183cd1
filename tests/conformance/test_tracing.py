"""A trace takes as long as thousands of updates, and nothing but the clock would show one."""

import collections
import re

import pytest
import tensorflow as tf


def test_no_function_is_traced_twice_on_a_device(run, variant):
    assert max(count for _, count in run.traces) in range(1, variant.replicas + 1), run.traces


def test_no_function_is_made_again_for_each_evaluation_or_save(run):
    # The executor and the evaluator each have their own, and there were at least four evaluations.
    # In fictitious play, the executor has one more for the best response.
    made = collections.Counter(run.outermost)
    assert max(made.values()) <= 2 + run.builder.fictitious_play, made


def test_no_variable_is_of_the_type_that_a_step_compiled_for_a_gpu_cannot_read(run):
    state = run.trainer._all_state()  # Some of it is NumPy's, and enters no compiled step.
    kinds = {name: x.dtype for name, x in state.items() if isinstance(x, tf.Variable)}
    assert tf.float32 in kinds.values()
    assert [name for name, kind in kinds.items() if kind == tf.int32] == []


def test_no_slice_makes_xla_pad_its_operand(run, variant, monkeypatch):
    if variant.replicas > 1:
        pytest.skip("only each replica's part is compiled")
    step, calls = run.trainer._step, []
    monkeypatch.setattr(run.trainer, "_step", lambda *given: calls.append(given) or step(*given))
    run.state_after(run.batches)
    program = step.experimental_get_compiler_ir(*calls[0])("hlo")
    assert 'op_type="StridedSlice"' in program
    assert not re.findall(r' pad\(.*op_type="StridedSlice" (op_name="\S*")', program)
