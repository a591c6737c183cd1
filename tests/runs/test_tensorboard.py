import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.cli.commands import metric_rows
from tests.launchers.runs import wait_for


def test_the_installed_tensorboard_serves_a_runs_curve(stored_run, tmp_path):
    program, log = Path(sys.executable).with_name("tensorboard"), tmp_path / "log"
    command = [program, "--logdir", stored_run.parent, "--host=127.0.0.1", "--port=0"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch(address, path):
        with opener.open(f"{address}data/plugin/scalars/{path}", timeout=30) as response:
            return json.load(response)

    with log.open("w") as output, subprocess.Popen(command, stderr=output) as server:
        try:
            (address,) = wait_for(lambda: re.findall(r"http://127.0.0.1:\d+/", log.read_text()))
            wait_for(
                lambda: "evaluation/mean_return" in fetch(address, "tags").get("stored/metrics", ())
            )
            points = fetch(address, "scalars?run=stored/metrics&tag=evaluation/mean_return")
        finally:
            server.kill()
    (row,) = metric_rows(stored_run, "evaluation")
    assert [x[1:] for x in points] == [
        [int(row["steps"]), pytest.approx(float(row["mean_return"]))]
    ]
