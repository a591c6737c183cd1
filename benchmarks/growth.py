"""What runs and replay cost in memory, and what ten times the size costs in time.

python -m benchmarks.growth
"""

import json
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.peers.reporting import rate
from benchmarks.rig import rig
from covey.experiments.files import experiment_from
from covey.launchers import local
from covey.runs.checkpoints import Checkpoint, CheckpointStore

_ROWS = 1_000_000
_SECONDS = 1.5


def main() -> None:
    for part in (_runs, _replay, _episodes, _teams, _groups):
        print(json.dumps(dict(part())), flush=True)


def _runs() -> Iterator[tuple[str, Any]]:
    """The process's memory after each of seven tiny runs, in megabytes."""
    values = {"agent": "mad4pg", "env": "spread", "steps": 1000, "show_progress": False}
    values |= {"min_replay_size": 100, "samples_per_insert": 16}
    sizes = []
    for _ in range(7):
        with tempfile.TemporaryDirectory() as folder:
            local.run(experiment_from(values, folder))
        sizes.append(round(_memory("VmRSS") / 1e6))
    yield "memory_after_each_run", sizes


def _replay() -> Iterator[tuple[str, float]]:
    with rig(agent="mad4pg", env="spread", replay_size=_ROWS) as parts:
        parts.fill(_ROWS // 10)
        small = rate(parts.learn, _SECONDS)
        before, rows = _memory("VmRSS"), parts.node.executor.adder.rows_written
        parts.fill(_ROWS - rows)
        raw = (_ROWS - rows) * parts.table.layout.row_bytes
        yield "replay_to_raw_size", (_memory("VmRSS") - before) / raw
        yield "update_cost_with_10x_replay", small / rate(parts.learn, _SECONDS)

        Path("/proc/self/clear_refs").write_text("5")  # It resets the high-water mark.
        before, started = _memory("VmRSS"), time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            store, state = CheckpointStore(Path(folder)), Checkpoint(parts.trainer.save(), {})
            parts.save(store, state)
        yield "full_save_seconds", time.perf_counter() - started
        yield "peak_memory_in_save", _memory("VmHWM") / before


def _episodes() -> Iterator[tuple[str, float]]:
    rates = []
    for length in (25, 250):
        with rig(
            agent="mad4pg", env="spread", env_args={"max_cycles": length}, num_copies=100
        ) as x:
            rates.append(rate(lambda: x.collect(250), _SECONDS))
    yield "step_cost_with_10x_episodes", rates[0] / rates[1]


def _teams() -> Iterator[tuple[str, Any]]:
    """Each agent's part of an update, in microseconds. It is flat while the cost is linear."""
    for agent, sizes in (("pic", (10, 100)), ("maac", (10, 30, 100, 200))):
        costs = {}
        for size in sizes:
            task = {"env": "navigation", "env_args": {"N": size, "continuous_actions": False}}
            with rig(agent=agent, **task, batch_size=32, updates_per_call=2, num_copies=4) as parts:
                parts.fill(200)
                costs[size] = round(1e6 / rate(parts.learn, _SECONDS) / size)
        yield f"{agent}_microseconds_per_agent", costs


def _groups() -> Iterator[tuple[str, Any]]:
    """Seconds to the first update, and microseconds of each, for twenty agents in groups."""
    for agent in ("mad4pg", "qmix", "maac", "mappo"):
        task = {"env": "navigation", "env_args": {"N": 20, "continuous_actions": False}}
        costs = {}
        for count in (1, 10):
            groups = {f"g{k}": [f"agent_{i}" for i in range(k, 20, count)] for k in range(count)}
            with rig(agent=agent, **task, groups=groups, steps=50_000, num_copies=10) as parts:
                parts.fill(parts.table.rows_per_call)
                started = time.perf_counter()
                parts.learn()
                first = round(time.perf_counter() - started, 1)
                costs[count] = first, round(1e6 / parts.updates_per_second(_SECONDS))
        yield f"{agent}_by_groups", costs


def _memory(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)


if __name__ == "__main__":
    main()
