import pytest

from tests.launchers import machines
from tests.launchers.runs import Run
from tests.second_host import two_hosts


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


@pytest.fixture
def both_machines():
    with two_hosts() as hosts, machines.on(hosts) as both:
        yield both


@pytest.fixture
def machine(both_machines):
    return both_machines[0]
