"""One trained run for each variant, which all the cases share."""

import pytest

import covey
from tests.conformance.investment import Investment
from tests.conformance.variants import VARIANTS, parameter, small_builder
from tests.conformance.watched_run import run_watched


@pytest.fixture(scope="package", params=map(parameter, VARIANTS))
def variant(request):
    return request.param


@pytest.fixture(scope="package")
def run(variant, tmp_path_factory):
    experiment = covey.Experiment(
        agent=small_builder(variant.agent, **variant.settings),
        environment_factory=Investment,
        env_args=variant.env_args,
        steps=variant.steps,
        directory=tmp_path_factory.mktemp("run"),
        settings=covey.RunSettings(num_copies=10, evaluation_episodes=10, show_progress=False),
    )
    return run_watched(experiment)
