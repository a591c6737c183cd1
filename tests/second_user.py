"""What another user of the machine can reach, among the sockets of processes that a test started.

As a script, it is that user. It starts as root, since Python may be installed in root's home.
"""

import contextlib
import json
import os
import socket
import ssl
import stat
import subprocess
import sys
from pathlib import Path

import psutil

NOBODY = 65534

# For each kind of server, a call that changes nothing.
_CALLS = (
    "/deepmind.reverb.ReverbService/ServerInfo",
    "/ray.rpc.NodeInfoGcsService/GetAllNodeInfo",
    "/ray.rpc.NodeManagerService/GetSystemConfig",
    "/ray.rpc.CoreWorkerService/NumPendingTasks",
)


def sockets_of(processes):
    """Returns the TCP ports and the paths of the Unix sockets that `processes` listen on."""
    found = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
            own = {os.readlink(link): link for link in _descriptors(process)}
            for table in ("tcp", "tcp6"):
                rows = _rows(process, table)
                listening = [x for x in rows if x[3] == "0A" and f"socket:[{x[9]}]" in own]
                found |= {int(row[1].rpartition(":")[2], 16) for row in listening}
            bound = [x[7] for x in _rows(process, "unix") if x[7:] and f"socket:[{x[6]}]" in own]
            found |= {os.path.realpath(x) for x in bound if not x.startswith("/proc/self/")}
            found |= {str(x) for target, x in own.items() if target[0] == "/" and _is_socket(x)}
    return found


def open_to(user, host, places):
    """Returns those of the ports, sockets and folders on a test host that `user` gets into."""
    command = host.command(sys.executable, __file__, user, json.dumps([*places]))
    return set(json.loads(subprocess.check_output(command, timeout=300)))


def _descriptors(process):
    return [link for link in Path(f"/proc/{process.pid}/fd").iterdir() if link.exists()]


def _rows(process, table):
    lines = Path(f"/proc/{process.pid}/net/{table}").read_text().splitlines()[1:]
    return [line.split(maxsplit=7 if table == "unix" else -1) for line in lines]


def _is_socket(path):
    return stat.S_ISSOCK(os.stat(path).st_mode)


def _opens(path):
    try:
        if not _is_socket(path):
            return os.access(path, os.X_OK)
        with socket.socket(socket.AF_UNIX) as client:  # By a descriptor, as the path may be long.
            client.connect(f"/proc/self/fd/{os.open(path, os.O_PATH)}")
    except PermissionError:
        return False
    return True


def _demands_a_token(port):
    answers = set()
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
        for call in _CALLS:
            try:
                channel.unary_unary(call)(b"", timeout=60)
                return False
            except grpc.RpcError as error:
                answers.add(error.code().name)
    # Ray's object manager has none of those calls, and no harmless one.
    return answers <= {"UNAUTHENTICATED", "UNIMPLEMENTED"}


def _demands_a_key(port):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 60)) as client:
            return not client.recv(1)
    except ssl.SSLError as error:
        return "ALERT" in error.reason


def _gets_in(place):
    if isinstance(place, str):
        return _opens(place)
    with contextlib.suppress(ConnectionRefusedError):  # An idle worker of Ray's has left.
        return not (_demands_a_token(place) or _demands_a_key(place))


if __name__ == "__main__":
    import encodings.idna  # noqa: F401 - the other user may be unable to import these.

    import grpc._channel

    os.setgroups([])
    os.setgid(int(sys.argv[1]))
    os.setuid(int(sys.argv[1]))
    print(json.dumps([*filter(_gets_in, json.loads(sys.argv[2]))]))
