"""One trained run for each variant, which all the cases share."""

import pytest

from tests.conformance.variants import VARIANTS, parameter
from tests.conformance.watched_run import run_watched


@pytest.fixture(scope="package", params=map(parameter, VARIANTS))
def variant(request):
    return request.param


@pytest.fixture(scope="package")
def run(variant, tmp_path_factory):
    return run_watched(variant.experiment(tmp_path_factory.mktemp("run")))
