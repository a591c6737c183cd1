import concurrent.futures
import math

import pytest
import reverb

from covey.replay import reports, server


@pytest.fixture
def client():
    with server.serve([reports.make_table()]) as address:
        yield reverb.Client(address)


def test_reports_arrive_once_and_in_order(client):
    sent = [{"steps": 2**60, "returns": [0.1, -math.inf]}, {}, {"agent": "ägent\0", "x": None}]
    assert reports.receive(client) == []
    for report in sent:
        reports.send(client, report)
    assert reports.receive(client) == sent
    assert reports.receive(client) == []


def test_no_report_is_lost_while_several_nodes_send(client):
    def send_all(node):
        own_client = reverb.Client(client.server_address)
        for number in range(20):
            reports.send(own_client, {"node": node, "number": number})

    received = []
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for _ in pool.map(send_all, range(3), timeout=60):
            received += reports.receive(client)
    for node in range(3):
        assert [r["number"] for r in received if r["node"] == node] == list(range(20))
