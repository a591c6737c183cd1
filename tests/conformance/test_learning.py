"""What the last snapshot does. `Investment` raises on any action that is not legal."""

import covey
from covey.launchers import local
from tests.conformance.investment import ATTEMPTS, Investment, faults_of


def test_it_learns_the_task_and_bootstraps_through_time_limits_alone(run, variant, tmp_path):
    def faults(directory):
        return faults_of(covey.load_policy(directory), Investment(**variant.env_args))

    found = [faults(run.directory)]
    while found[-1] and len(found) < ATTEMPTS:
        seed = len(found)
        found.append(faults(local.run(variant.experiment(tmp_path / str(seed), seed)).directory))
    assert not found[-1], found
