import os
import signal
import socket
import subprocess
import sys
import tempfile

import psutil
import pytest
import reverb

from covey.replay import reports, server
from tests.second_host import two_hosts

TWO_SERVERS = """
import sys
from covey.replay import reports, server
import reverb
plain = reverb.Server(
    [reports.make_table()], checkpointer=reverb.checkpointers.DefaultCheckpointer(sys.argv[1])
)
with server.serve([reports.make_table()]) as address:
    print(plain.port, address.split(":")[1], flush=True)
    sys.stdin.read()
"""


def echo(address):
    client = reverb.Client(address)
    reports.send(client, {"address": address})
    return reports.receive(client)


def listening_ports():
    connections = psutil.Process().net_connections("tcp")
    return {c.laddr.port for c in connections if c.status == psutil.CONN_LISTEN}


def test_another_host_reaches_a_plain_reverb_server_but_not_coveys(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        two_hosts() as (first, second),
        first.start(sys.executable, "-c", TWO_SERVERS, tmp_path, **pipes) as servers,
    ):
        plain_port, coveys_port = map(int, servers.stdout.readline().split())
        assert second.reaches(first, plain_port)
        assert not second.reaches(first, coveys_port)
        assert first.reaches(first, coveys_port)


def test_a_port_that_cannot_be_closed_to_other_hosts_is_an_error():
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        with pytest.raises(RuntimeError, match="cannot find the socket"):
            server.restrict_to_loopback(idle.getsockname()[1])


def test_two_servers_work_at_once_and_leave_no_port_file_or_output(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = listening_ports()
    with server.serve([reports.make_table()]) as one, server.serve([reports.make_table()]) as two:
        assert len(listening_ports() - before) == 2
        assert (echo(one), echo(two)) == ([{"address": one}], [{"address": two}])
    assert listening_ports() <= before
    assert list(tmp_path.iterdir()) == []
    os.write(2, b"still connected")
    assert capfd.readouterr() == ("", "still connected")


def test_ctrl_c_reaches_python_and_the_server_lives_on_for_the_last_save():
    received = []
    previous = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        with server.serve([reports.make_table()]) as address:
            signal.raise_signal(signal.SIGINT)
            assert received == [signal.SIGINT]
            assert echo(address) == [{"address": address}]
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_web_proxy_is_not_used_for_replay(monkeypatch):
    with socket.socket() as dead_proxy:
        dead_proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{dead_proxy.getsockname()[1]}")
        monkeypatch.setenv("no_grpc_proxy", "intranet.invalid")
        with server.serve([reports.make_table()]) as address:
            assert list(reverb.Client(address).server_info(timeout=30)) == ["reports"]
    assert os.environ["no_grpc_proxy"] == "intranet.invalid,127.0.0.1"  # noqa: SIM112
