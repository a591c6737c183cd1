"""A run's metrics as CSV and TensorBoard events, which a resumed run cuts back to its checkpoint.

The loggers are Acme `Logger`s, but not Acme's own. Its CSVLogger drops keys that the first row
lacked and repeats the header on a resume, and its TFSummaryLogger gives "loss/agent_1_0" and
"loss/agent_10" the same tag.
"""

import dataclasses
import io
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

from acme.utils import loggers
from tensorboard.compat.proto import event_pb2
from tensorboard.summary.writer import record_writer

from covey.runs import atomic
from covey.runs.csv_table import STEPS, CsvTable, Extent

_LABEL = re.compile(r"\w[\w-]*")
_EVENTS_NAME = "events.out.tfevents.{}.covey"


class Metrics:
    """The metrics/ folder of a run."""

    def __init__(self, path: Path, sizes: Mapping[str, int]) -> None:
        """Cuts the folder back to `sizes`, which is a result of `sync` or empty for a new start."""
        self._path = Path(path)
        # Tells a CSV file begun after the checkpoint, which must go, from one of the user's.
        self._labels_path = self._path / ".covey-labels"
        atomic.make_directory(self._path)
        atomic.clean_up(self._path)
        self._tables = {
            label: _CsvLogger(self._path / f"{label}.csv", sizes)
            for label in self._known_labels(sizes)
        }
        for events in self._event_files():
            if events.name not in sizes:
                events.unlink()
            elif events.stat().st_size > sizes[events.name]:
                os.truncate(events, sizes[events.name])
        # A new file each time, since a running TensorBoard never reads an offset twice.
        self._events_path = self._path / _EVENTS_NAME.format(time.time_ns())

    def write(self, label: str, row: Mapping[str, float | int], tensorboard: bool = True) -> None:
        """Appends `row`, which must have a "steps" key, to `<label>.csv` and to the events."""
        atomic.make_directory(self._path)  # The user may have deleted it during the run.
        targets: list[loggers.Logger] = [self._table(label)]
        if tensorboard:
            targets.append(_EventLogger(self._events_path, label))
        loggers.Dispatcher(targets).write(row)

    def sync(self) -> dict[str, int]:
        """Puts every row on the disk, and returns each file's size by its name.

        A CSV file has two more entries, `<name>:columns` and `<name>:steps`.
        """
        atomic.make_directory(self._path)
        sizes = {}
        for table in self._tables.values():
            sizes.update(table.sync())
        for events in self._event_files():
            atomic.fsync(events)
            sizes[events.name] = events.stat().st_size
        atomic.fsync(self._path)
        return sizes

    def close(self) -> None:
        """Ends the logging. It cannot fail on a full disk, since no row waits in a buffer."""
        for table in self._tables.values():
            table.close()

    def _table(self, label: str) -> loggers.Logger:
        if label not in self._tables:
            if not _LABEL.fullmatch(label):
                raise ValueError(f"a label is made of letters, digits, _ and -, unlike {label!r}")
            atomic.write_text(self._labels_path, "\n".join([*self._tables, label]))
            self._tables[label] = _CsvLogger(self._path / f"{label}.csv", {})
        return self._tables[label]

    def _known_labels(self, sizes: Mapping[str, int]) -> list[str]:
        labels = {name.removesuffix(".csv") for name in sizes if name.endswith(".csv")}
        if self._labels_path.exists():
            labels.update(self._labels_path.read_text(encoding="utf-8").split())
        return sorted(filter(_LABEL.fullmatch, labels))

    def _event_files(self) -> list[Path]:
        return sorted(self._path.glob(_EVENTS_NAME.format("*")))


class _CsvLogger(loggers.Logger):
    """Logs to one CSV file, from where `sizes` says that it had got to."""

    def __init__(self, path: Path, sizes: Mapping[str, int]) -> None:
        self._keys = (path.name, f"{path.name}:columns", f"{path.name}:steps")
        extent = Extent(*(sizes[key] for key in self._keys)) if path.name in sizes else None
        self._table = CsvTable(path, extent)

    def write(self, data: loggers.LoggingData) -> None:
        self._table.append(data)

    def sync(self) -> dict[str, int]:
        if not self._table.path.exists():
            return {}
        atomic.fsync(self._table.path)
        return dict(zip(self._keys, dataclasses.astuple(self._table.extent()), strict=True))

    def close(self) -> None:
        """The file is open only during a write."""


class _EventLogger(loggers.Logger):
    """Logs a row as one TensorBoard event, with the tags `<label>/<key>`."""

    def __init__(self, path: Path, label: str) -> None:
        self._path = path
        self._label = label

    def write(self, data: loggers.LoggingData) -> None:
        event = event_pb2.Event(wall_time=time.time(), step=int(data[STEPS]))
        for key, value in data.items():
            if key != STEPS:
                event.summary.value.add(tag=f"{self._label}/{key}", simple_value=float(value))
        buffer = io.BytesIO()
        records = record_writer.RecordWriter(buffer)
        if not self._path.exists() or self._path.stat().st_size == 0:  # A full disk leaves it so.
            version = event_pb2.Event(wall_time=event.wall_time, file_version="brain.Event:2")
            records.write(version.SerializeToString())
        records.write(event.SerializeToString())
        atomic.append(self._path, buffer.getvalue())

    def close(self) -> None:
        """The file is open only during a write."""
