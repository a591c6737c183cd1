"""A CSV file of numbers that grows by rows and columns, and can be cut back to an earlier state."""

import csv
import io
import numbers
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import pydantic

from covey.errors import UsageError
from covey.runs import atomic
from covey.runs.backups import Backups
from covey.runs.csv_files import STEPS, Row, Sheet, damaged, read_sheet

# A leading symbol may start a spreadsheet formula, and a separator may start a new cell.
_UNSAFE_IN_HEADER = re.compile(r'^\W|\s$|[%,;"\x00-\x1f\x85\u2028\u2029]')


class Extent(pydantic.BaseModel):
    """How far a table had grown at some moment, in terms that outlast a spreadsheet's saving it.

    Attributes:
        steps: those of its last row, or -1 without one.
        rows: how many it had, if that is known. Then so are the rest.
        last_rows: how many of them had the last steps.
        total: the sum of the steps over all of them.
    """

    steps: int = -1
    rows: int | None = None
    last_rows: int = 0
    total: int = 0

    def add(self, steps: int) -> None:
        self.last_rows = self.last_rows + 1 if steps == self.steps else 1
        self.steps, self.rows, self.total = steps, (self.rows or 0) + 1, self.total + steps


def rows_within(path: Path, extent: Extent, seconds: float) -> Sheet:
    """Returns a table without the rows and columns that came after a checkpoint.

    Args:
        path: the file.
        extent: the table's, at the checkpoint.
        seconds: the run's, at the checkpoint.

    Raises:
        UsageError: unless the rows that it would leave out are surely later ones.
    """
    headings, rows = read_sheet(path)
    kept: list[Row] = []
    later: list[Row] = []
    found = Extent(rows=0)
    for row in rows:
        if row.steps is None:
            kept.append(row)
        elif row.steps > extent.steps or (extent.rows and _ends_alike(found, extent)):
            later.append(row)
        else:
            kept.append(row)
            found.add(row.steps)
    for row in later:
        if row.seconds is not None and row.seconds < seconds and found.rows != extent.rows:
            raise damaged(path, row.line, f"it is older than the checkpoint, yet at {row.steps:,}")
    if later and found.steps == extent.steps and found.last_rows < extent.last_rows:
        raise damaged(path, later[0].line, f"it should be at {extent.steps:,} steps")
    if found.rows == extent.rows and found.total != extent.total:
        raise UsageError(
            f"{path} is damaged: one of its {STEPS} is not what the run wrote. "
            "Correct or delete that line."
        )
    used = [
        column
        for column, heading in enumerate(headings)
        if heading == STEPS
        or any(row.cells[column] for row in kept)
        or not any(row.cells[column] for row in later)
    ]
    narrowed = [row._replace(cells=[row.cells[column] for column in used]) for row in kept]
    return Sheet([headings[column] for column in used], narrowed)


def _ends_alike(found: Extent, extent: Extent) -> bool:
    return (found.steps, found.last_rows) == (extent.steps, extent.last_rows)


class CsvTable:
    """Appends to the file at `path`, whatever its user does to it meanwhile.

    Attributes:
        extent: what `rows_within` needs to bring the file back to its present state.
    """

    def __init__(self, path: Path, backups: Backups) -> None:
        self.path, self._backups = path, backups
        self.extent = Extent(rows=0)
        self._headings = [STEPS]
        self._stamp: tuple[int, int] | None = None

    def differs_from(self, sheet: Sheet) -> bool:
        return self.path.exists() and self.path.read_bytes() != _contents(sheet)

    def replace(self, sheet: Sheet) -> None:
        """Makes the file hold `sheet`. The caller has kept whatever else it holds."""
        if not sheet.rows:
            self.path.unlink(missing_ok=True)
        elif self.differs_from(sheet):
            atomic.write_bytes(self.path, _contents(sheet))
        self._headings = sheet.headings if sheet.rows else [STEPS]
        self.extent, self._stamp = Extent(rows=0), self._present_stamp()
        for row in sheet.rows:
            if row.steps is not None:
                self.extent.add(row.steps)

    def append(self, row: Mapping[str, float | int]) -> None:
        """Adds a row, and a column for each key that is new. A missing key leaves an empty cell."""
        self.take_in_changes()
        steps = int(row[STEPS])
        cells = {_heading(key): _cell(value) for key, value in row.items()} | {STEPS: str(steps)}
        added = [heading for heading in cells if heading not in self._headings]
        if added or self._stamp is None:
            widened = [x.cells + [""] * len(added) for x in read_sheet(self.path).rows]
            atomic.write_bytes(self.path, _lines([self._headings + added, *widened]))
            self._headings = self._headings + added
        try:
            atomic.append(self.path, _lines([[cells.pop(x, "") for x in self._headings]]))
        finally:
            self._stamp = self._present_stamp()
        self.extent.add(steps)

    def take_in_changes(self) -> None:
        """Goes on from what the file now holds, if it was saved again, damaged or deleted."""
        if self._present_stamp() == self._stamp:
            return
        try:
            sheet = rows_within(self.path, self.extent, seconds=0.0)
            reason = f"{self.path} was changed during the run, and is written anew."
        except UsageError as error:
            sheet, reason = Sheet([STEPS], []), f"{error} The run starts a new file."
        if self.differs_from(sheet):
            self._backups.copy([self.path], reason)
        self.replace(sheet)

    def _present_stamp(self) -> tuple[int, int] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_size, status.st_mtime_ns


def _contents(sheet: Sheet) -> bytes:
    return _lines([sheet.headings, *(row.cells for row in sheet.rows)])


def _lines(rows: Iterable[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _heading(key: str) -> str:
    """Percent-encodes the unsafe characters, which keeps different keys different."""
    return _UNSAFE_IN_HEADER.sub(lambda m: "".join(f"%{b:02X}" for b in m[0].encode()), key)


def _cell(value: float | int) -> str:
    return str(int(value)) if isinstance(value, numbers.Integral) else repr(float(value))
