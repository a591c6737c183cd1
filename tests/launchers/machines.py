"""Commands on test hosts. A host's namespace also tells which processes a command has left."""

import contextlib
import importlib.util
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests import second_user
from tests.launchers.runs import wait_for, without_notices

ROOT = Path(__file__).parents[2]


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


LAUNCHPAD = pytest.param("launchpad", marks=needs("launchpad"))
RAY = pytest.param("ray", marks=needs("ray"))


class Command:
    """A Python process with a process group of its own, as a shell would give it."""

    def __init__(self, process, output):
        self.process, self._output = process, output

    @property
    def stdout(self):
        return self._output.with_suffix(".out").read_text()

    @property
    def stderr_with_notices(self):
        return self._output.with_suffix(".err").read_text()

    @property
    def stderr(self):
        return without_notices(self.stderr_with_notices)

    def wait(self, seconds=300):
        return self.process.wait(seconds)

    def wait_for(self, condition):
        def holds():
            assert self.process.poll() is None, self.stdout + self.stderr
            return condition()

        return wait_for(holds)

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)


class Machine:
    def __init__(self, host, home):
        self.host, self.home, self._started = host, home, []
        self.network = int(
            subprocess.check_output(host.command("stat", "-Lc%i", "/proc/self/ns/net"))
        )
        # A cluster's head asks cloud metadata servers where it is, unless this file exists.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        # As open as /tmp, and with too long a path for a socket.
        self.temporary = home / ("temporary-" * 11)
        self.temporary.mkdir(exist_ok=True)
        for folder in (home, self.temporary):
            folder.chmod(0o1777)
        self.variables = {
            **{name: x for name, x in os.environ.items() if not name.startswith("RAY_")},
            "HOME": str(home),
            "TMPDIR": str(self.temporary),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_TOKEN": home.name,
        }

    def start(self, *arguments, prefix=(), **variables):
        output = self.home / secrets.token_hex(4)
        with (
            output.with_suffix(".out").open("w") as out,
            output.with_suffix(".err").open("w") as err,
        ):
            process = subprocess.Popen(
                self.host.command(*prefix, sys.executable, *arguments),
                env=self.variables | variables,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        self._started.append(process)
        return Command(process, output)

    def processes(self):
        """Returns what lives in this host's namespace, all of which the test has started."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError):
                if os.stat(f"/proc/{process.pid}/ns/net").st_ino == self.network:
                    found.append(process)
        return found

    def listening_ports(self):
        listing = self.host.command("cat", "/proc/net/tcp", "/proc/net/tcp6")
        text = subprocess.run(listing, capture_output=True, text=True, check=False).stdout
        rows = [line.split() for line in text.splitlines()]
        return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A"}

    def open_to(self, user):
        """Returns the sockets and the temporary folders of this host that `user` gets into."""
        folders = [str(x) for x in self.temporary.iterdir() if x.is_dir() and any(x.iterdir())]
        return second_user.open_to(
            user, self.host, [*second_user.sockets_of(self.processes()), *folders]
        )

    def assert_no_process_is_left(self, seconds=5):
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not self.processes(), seconds)
        left = [" ".join(process.cmdline())[:200] for process in self.processes()]
        assert not left, left

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for started in self._started:
            started.wait(30)


@contextlib.contextmanager
def on(hosts):
    # Not under pytest's tmp_path: that is private, and too long for a cluster's sockets.
    with (
        tempfile.TemporaryDirectory(prefix="c", ignore_cleanup_errors=True) as home,
        contextlib.ExitStack() as stack,
    ):
        yield [stack.enter_context(contextlib.closing(Machine(x, Path(home)))) for x in hosts]
