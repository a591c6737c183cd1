"""A run's metrics as CSV and TensorBoard events, which a resumed run cuts back to its checkpoint.

Acme's loggers will not do. Its CSVLogger drops keys that the first row lacked and repeats the
header on a resume, and its TFSummaryLogger gives "loss/agent_1_0" and "loss/agent_10" the same tag.
"""

import contextlib
import io
import os
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto import event_pb2
from tensorboard.summary.writer import record_writer

from covey.runs import atomic
from covey.runs.backups import Backups
from covey.runs.csv_files import STEPS
from covey.runs.csv_table import CsvTable
from covey.runs.progress import TABLES, MetricSizes

_EVENTS_NAME = "events.out.tfevents.{}.covey"


class Metrics:
    """The metrics/ folder of a run."""

    def __init__(self, path: Path, backups: Backups) -> None:
        self._path, self._backups = Path(path), backups
        self._tables = {name: CsvTable(self._path / f"{name}.csv", backups) for name in TABLES}
        # A new file each time, since a running TensorBoard never reads an offset twice.
        self._events_path = self._path / _EVENTS_NAME.format(time.time_ns())

    def cut_back(self, sizes: MetricSizes, seconds: float) -> None:
        """Goes back to a result of `sizes` from `seconds`, and first backs up what that changes."""
        sheets = sizes.sheets(self._path, seconds)
        changed = [x.path for name, x in self._tables.items() if x.differs_from(sheets[name])]
        grown = [x for x in self._event_files() if x.stat().st_size > sizes.events.get(x.name, -1)]
        self._backups.copy(changed + grown, "the metrics are written anew, up to the checkpoint.")
        atomic.clean_up(self._path)
        for name, table in self._tables.items():
            table.replace(sheets[name])
        for events in grown:
            if events.name in sizes.events:
                os.truncate(events, sizes.events[events.name])
            else:
                events.unlink()

    def write(self, table: str, row: Mapping[str, float | int], tensorboard: bool = True) -> None:
        """Appends `row`, which must have a "steps" key, to one of `TABLES` and to the events."""
        atomic.make_directory(self._path)  # The user may have deleted it during the run.
        self._tables[table].append(row)
        if tensorboard:
            self._write_event(table, row)

    def sizes(self) -> MetricSizes:
        """Returns how far the files have grown."""
        atomic.make_directory(self._path)
        sizes = MetricSizes()
        for name, table in self._tables.items():
            table.take_in_changes()
            if table.path.exists():
                sizes.tables[name] = table.extent.model_copy()
        for events in self._event_files():
            sizes.events[events.name] = events.stat().st_size
        return sizes

    def sync(self) -> None:
        """Puts every row on the disk. Another thread may write meanwhile."""
        for path in (*(x.path for x in self._tables.values()), *self._event_files(), self._path):
            with contextlib.suppress(FileNotFoundError):
                atomic.fsync(path)

    def _event_files(self) -> list[Path]:
        return sorted(self._path.glob(_EVENTS_NAME.format("*")))

    def _write_event(self, table: str, row: Mapping[str, float | int]) -> None:
        path = self._events_path
        event = event_pb2.Event(wall_time=time.time(), step=int(row[STEPS]))
        for key, value in row.items():
            if key != STEPS:
                event.summary.value.add(tag=f"{table}/{key}", simple_value=float(value))
        buffer = io.BytesIO()
        records = record_writer.RecordWriter(buffer)
        if not path.exists() or path.stat().st_size == 0:  # A full disk leaves it so.
            version = event_pb2.Event(wall_time=event.wall_time, file_version="brain.Event:2")
            records.write(version.SerializeToString())
        records.write(event.SerializeToString())
        atomic.append(path, buffer.getvalue())
