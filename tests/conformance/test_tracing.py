"""A trace takes as long as thousands of updates, and nothing but the clock would show one."""

import collections


def test_no_function_is_traced_twice_on_a_device(run, variant):
    assert max(count for _, count in run.traces) in range(1, variant.replicas + 1), run.traces


def test_no_function_is_made_again_for_each_evaluation_or_save(run):
    # The executor and the evaluator each have their own, and there were at least four evaluations.
    made = collections.Counter(name for name, _ in run.traces)
    assert max(made.values()) <= 2, made
