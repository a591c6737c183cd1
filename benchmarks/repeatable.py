"""Checks that every agent's repeatable runs are equal under load and across a stop, and times them.

python -m benchmarks.repeatable equality cost
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.curves import curve
from covey.agents.registry import AGENTS, config_type
from covey.runs.checkpoints import CheckpointStore
from covey.runs.directory import RunDirectory
from covey.runs.progress import TABLES
from covey.settings import fields_of

_DISCRETE = "--env=spread", "--env-arg=continuous_actions=false"
_TASKS = {
    **dict.fromkeys(["lica", "maac", "iql", "vdn", "qmix", "wqmix", "qplex", "mfq"], _DISCRETE),
    "nfsp": ("--env=openspiel:kuhn_poker",),
    "maac-medium": ("--env=unreliable_spread",),
    "macaac": ("--env=constrained_navigation",),
    "multi-explore": ("--env=treasure_grid",),
}
_TIMED = {"mad4pg": 100_000, "maac": 100_000, "mappo": 300_000}
_BY_THE_CLOCK = {"seconds", "steps_per_second"}


def main() -> None:
    parts = {"equality": _equality, "cost": _cost}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--agents", nargs="+", choices=AGENTS)
    options = parser.parse_args()
    for part in options.parts:
        for agent in options.agents or (AGENTS if part == "equality" else _TIMED):
            with tempfile.TemporaryDirectory() as folder:
                print(json.dumps({"agent": agent} | parts[part](agent, Path(folder))), flush=True)


def _equality(agent: str, folder: Path) -> dict[str, object]:
    quiet, loaded, other = (folder / name for name in ("quiet", "loaded", "other"))
    flags = "--steps=6000", "--set=repeatable=true", "--set=checkpoint_seconds=1"
    flags += ("--set=samples_per_insert=4",) * _has_replay(agent)
    if _train(agent, quiet, *flags).wait():
        sys.exit(f"{agent} failed.")
    with _busy_process(), _train(agent, other, *flags, "--seed=1"):
        with _train(agent, loaded, *flags) as process:
            while (
                process.poll() is None
                and max(curve(loaded, "trainer", "updates")[0], default=0) < 2000
            ):
                time.sleep(0.005)
            process.terminate()
        stopped_at = CheckpointStore(loaded / "checkpoints").latest().progress["steps"]
        _train(agent, loaded, *flags).wait()
    first = stored(quiet)
    return {
        "updates": first["trainer"][-1]["updates"],
        "stopped_at": stopped_at,
        "equal": first == stored(loaded),
        "another_seed_differs": all(first[x] != stored(other)[x] for x in ("state", "trainer")),
    }


def _cost(agent: str, folder: Path) -> dict[str, object]:
    """Times from the first row of the trainer's metrics to the last, which leaves out compiling."""
    seconds: dict[str, list[float]] = {"false": [], "true": []}
    for index, mode in enumerate(["false", "true", "true", "false"]):
        run = folder / str(index)
        _train(
            agent, run, f"--steps={_TIMED.get(agent, 100_000)}", f"--set=repeatable={mode}"
        ).wait()
        times = curve(run, "trainer", "seconds")[1]
        seconds[mode].append(round(times[-1] - times[0], 1))
    ratio = statistics.fmean(seconds["true"]) / statistics.fmean(seconds["false"])
    return {"default_s": seconds["false"], "repeatable_s": seconds["true"], "ratio": ratio}


def _has_replay(agent: str) -> bool:
    return "samples_per_insert" in fields_of(config_type(agent))


def _train(agent: str, run: Path, *flags: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "covey", "train", agent, *_TASKS.get(agent, ["--env=spread"])]
    command += [f"--out={run}", "--resume", "--set=show_progress=false", *flags]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def _busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def stored(run: Path) -> dict[str, object]:
    """Returns the checkpoint, the scores and the metrics that no clock sets, by name."""
    store = CheckpointStore(run / "checkpoints")
    manifest = store.newest_manifest()
    found = {name: (x.shape, x.tobytes()) for name, x in store.latest().arrays.items()}
    found |= {"state": (run / "checkpoints" / manifest.state.name).read_bytes()}
    found |= {"scores": (run / "final_scores.json").read_text()}
    for table in manifest.replay:
        for piece in store.replay(table):
            for name, rows in piece.items():
                key = f"rows/{table}/{name}"
                found[key] = found.get(key, b"") + rows.tobytes()
    for table in TABLES:
        rows = RunDirectory(run).metric_rows(table)
        found[table] = [{k: x for k, x in row.items() if k not in _BY_THE_CLOCK} for row in rows]
    return found


if __name__ == "__main__":
    main()
