"""A CSV file of numbers that grows by rows and columns, and can be cut back to an earlier state."""

import csv
import dataclasses
import numbers
import re
import urllib.parse
from collections.abc import Mapping
from pathlib import Path

from covey.errors import UsageError
from covey.runs import atomic

STEPS = "steps"

# A leading symbol may start a spreadsheet formula, and a separator may start a new cell.
_UNSAFE_IN_HEADER = re.compile(r'^\W|[%,;"\x00-\x1f\x85\u2028\u2029]')


@dataclasses.dataclass(frozen=True)
class Extent:
    """How far a table had grown at some moment.

    The size alone cannot find that moment again: a new column lengthens every line, and a file
    that the user deleted starts again with later steps.
    """

    size: int
    columns: int
    steps: int


class CsvTable:
    """Appends to the file at `path`. Its first column is the step count."""

    def __init__(self, path: Path, extent: Extent | None = None) -> None:
        """Cuts the file back to `extent`, or starts it afresh if there is none."""
        self.path = path
        self._columns = [STEPS]
        self._steps = 0
        lines = self._lines_within(extent) if extent else []
        if extent and len(lines) > 1:
            self._columns = lines[0].split(",")
            self._steps = extent.steps
            self._rewrite(lines)
        else:
            path.unlink(missing_ok=True)

    def append(self, row: Mapping[str, float | int]) -> None:
        """Adds a row, and a column for each key that is new. A missing key leaves an empty cell."""
        steps = int(row[STEPS])
        cells = {_heading(key): _cell(value) for key, value in row.items()} | {STEPS: str(steps)}
        added = [heading for heading in cells if heading not in self._columns]
        if added or not self.path.exists():
            widened = [line + "," * len(added) for line in _whole_lines(self.path)[1:]]
            self._rewrite([",".join(self._columns + added), *widened])
            self._columns += added
        line = ",".join(cells.get(heading, "") for heading in self._columns)
        atomic.append(self.path, f"{line}\n".encode())
        self._steps = max(self._steps, steps)

    def extent(self) -> Extent:
        """Returns what the constructor needs to bring the file back to its present state."""
        return Extent(self.path.stat().st_size, len(self._columns), self._steps)

    def _lines_within(self, extent: Extent) -> list[str]:
        kept: list[str] = []
        size = 0
        for line in _whole_lines(self.path):
            cells = line.split(",")[: extent.columns]
            narrowed = ",".join(cells)
            size += len(narrowed.encode()) + 1
            if size > extent.size or (cells[0].isdecimal() and int(cells[0]) > extent.steps):
                break
            kept.append(narrowed)
        return kept

    def _rewrite(self, lines: list[str]) -> None:
        atomic.write_text(self.path, "".join(f"{line}\n" for line in lines))


def read_rows(path: Path) -> list[dict[str, float]]:
    """Returns a table's rows without their empty cells, also while it grows. It may be absent."""
    reader = csv.DictReader(_whole_lines(path))
    try:
        return [{urllib.parse.unquote(k): float(x) for k, x in row.items() if x} for row in reader]
    except (ValueError, TypeError, csv.Error) as error:
        raise UsageError(f"{path}, line {reader.line_num}: it is damaged: {error}.") from error


def _whole_lines(path: Path) -> list[str]:
    """A torn line has no newline."""
    try:
        # A spreadsheet that saves the file may put a byte order mark first.
        return path.read_text(encoding="utf-8-sig", errors="replace").split("\n")[:-1]
    except FileNotFoundError:
        return []


def _heading(key: str) -> str:
    """Percent-encodes the unsafe characters, which keeps different keys different."""
    return _UNSAFE_IN_HEADER.sub(lambda m: "".join(f"%{b:02X}" for b in m[0].encode()), key)


def _cell(value: float | int) -> str:
    return str(int(value)) if isinstance(value, numbers.Integral) else repr(float(value))
