"""A trace takes as long as thousands of updates, and nothing but the clock would show one."""

import collections
import re

import pytest
import tensorflow as tf


def test_no_function_is_traced_twice_on_a_device(run, variant):
    assert max(count for _, count in run.traces) in range(1, variant.replicas + 1), run.traces


def test_no_function_is_made_again_for_each_evaluation_or_save(run):
    # The trainer, the executor and the evaluator each have a flat one, and there were at least four
    # evaluations. In fictitious play, the executor has one more for the best response.
    made = collections.Counter(run.outermost)
    assert made.pop("FlatFunction.traced.<locals>.flat") <= 3 + run.builder.fictitious_play
    assert max(made.values(), default=0) <= 2, made


def test_no_variable_is_of_the_type_that_a_step_compiled_for_a_gpu_cannot_read(run):
    state = run.trainer._all_state()  # Some of it is NumPy's, and enters no compiled step.
    kinds = {name: x.dtype for name, x in state.items() if isinstance(x, tf.Variable)}
    assert tf.float32 in kinds.values()
    assert [name for name, kind in kinds.items() if kind == tf.int32] == []


def test_no_slice_makes_xla_pad_its_operand(run, variant):
    if variant.replicas > 1:
        pytest.skip("only each replica's part is compiled")
    run.state_after(run.batches)
    step, *_ = run.trainer._steps_by_shapes.values()
    # An on-policy update is compiled in parts, which this joins.
    whole = tf.function(step.function, jit_compile=True, autograph=False)
    zeros = [tf.zeros(x.shape, x.dtype) for x in step.function.input_signature]
    program = whole.experimental_get_compiler_ir(*zeros)("hlo")
    assert 'op_type="StridedSlice"' in program
    assert not re.findall(r' pad\(.*op_type="StridedSlice" (op_name="\S*")', program)
