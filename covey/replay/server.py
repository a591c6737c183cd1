"""A Reverb server that only this machine can reach, unless it is opened on purpose."""

import contextlib
import os
import socket
import tempfile
from collections.abc import Iterator, Sequence

import psutil
import reverb

from covey.replay.quiet import served_here, silenced


@contextlib.contextmanager
def serve(tables: Sequence[reverb.Table], open_to_network: bool = False) -> Iterator[str]:
    """Runs a server in this process, and yields its loopback address."""
    bypass_proxies("127.0.0.1")
    # Covey saves replay itself, but Reverb's default checkpointer would leave a folder behind.
    with tempfile.TemporaryDirectory(prefix="covey-reverb-") as unused, silenced():
        checkpointer = reverb.checkpointers.DefaultCheckpointer(unused)
        server = reverb.Server(tables, checkpointer=checkpointer)
    address = f"127.0.0.1:{server.port}"
    served_here.add(address)
    try:
        if not open_to_network:
            restrict_to_loopback(server.port)
        yield address
    finally:
        served_here.remove(address)
        with silenced():
            server.stop()


def restrict_to_loopback(port: int) -> None:
    """Ties this process's listeners on `port` to the loopback device.

    Reverb listens on every interface, has no authentication, and has no option for either.
    """
    listeners = [
        connection
        for connection in psutil.Process().net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN and connection.laddr.port == port
    ]
    if not listeners:
        raise RuntimeError(f"cannot find the socket on port {port}, to close it to other hosts")
    for listener in listeners:
        with socket.fromfd(listener.fd, listener.family, listener.type) as duplicate:
            duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


def bypass_proxies(host: str) -> None:
    """Makes the Reverb clients that this process opens from now on go straight to `host`."""
    # gRPC sends even loopback traffic to `http_proxy`, and reads this list before `no_proxy`.
    exempt = os.environ.get("no_grpc_proxy", os.environ.get("no_proxy", ""))  # noqa: SIM112
    hosts = dict.fromkeys([*filter(None, exempt.split(",")), host])
    os.environ["no_grpc_proxy"] = ",".join(hosts)  # noqa: SIM112
