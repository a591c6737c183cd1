"""Two hosts for a test: network namespaces joined by one cable, with no route anywhere else.

    with two_hosts() as (first, second):
        with first.start(sys.executable, "server.py") as server:
            assert not second.reaches(first, port)

Both ends are new namespaces, so the real machine's network never changes, and tests that run at
once may use the same addresses and ports. The hosts share the real machine's files.
"""

import contextlib
import dataclasses
import os
import secrets
import shutil
import subprocess
import sys

import pytest

_IP = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")

_CONNECT = """
import socket, sys
with socket.socket() as client:
    client.settimeout(5)
    print(client.connect_ex((sys.argv[1], int(sys.argv[2]))) == 0)
"""


@dataclasses.dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    def command(self, *arguments):
        """Returns the command that runs `arguments` on this host, under the same process id."""
        return [_IP, "netns", "exec", self.namespace, *map(str, arguments)]

    @contextlib.contextmanager
    def start(self, *arguments, **options):
        """Yields a `Popen` on this host, and kills it if it outlives the block."""
        with subprocess.Popen(self.command(*arguments), **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def reaches(self, host, port):
        """Says whether a TCP connection from here opens. A host reaches itself by loopback."""
        address = "127.0.0.1" if host == self else host.address
        command = self.command(sys.executable, "-S", "-c", _CONNECT, address, port)
        return subprocess.check_output(command, text=True, timeout=60) == "True\n"


@contextlib.contextmanager
def two_hosts():
    """Yields two `Host`s, or skips the test where they cannot be made."""
    if _IP is None:
        pytest.skip("a second host needs the `ip` command of iproute2")
    name = f"covey-{os.getpid()}-{secrets.token_hex(4)}"
    first, second = Host(f"{name}-1", "10.77.0.1"), Host(f"{name}-2", "10.77.0.2")
    with contextlib.ExitStack() as stack:
        try:
            for host in (first, second):
                _ip(f"netns add {host.namespace}")
                stack.callback(_ip, f"netns delete {host.namespace}")
            _ip(f"-n {first.namespace} link add eth0 type veth peer eth0 netns {second.namespace}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces are not allowed here: {error.stderr.strip()}")
        for host in (first, second):
            _ip(f"-n {host.namespace} address add {host.address}/30 dev eth0")
            _ip(f"-n {host.namespace} link set eth0 up")
            _ip(f"-n {host.namespace} link set lo up")
        yield first, second


def _ip(arguments):
    subprocess.run(
        [_IP, *arguments.split()], check=True, capture_output=True, text=True, timeout=60
    )
