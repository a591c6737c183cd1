import csv
import urllib.parse

import numpy as np
import pytest

from covey.runs.csv_table import CsvTable
from tests.runs.faults import full_disk


@pytest.fixture
def table(tmp_path):
    table = CsvTable(tmp_path / "trainer.csv")
    table.append({"loss": 0.5, "steps": 10})
    return table


def test_new_keys_add_columns_and_missing_keys_leave_cells_empty(table):
    table.append({"steps": np.int64(20), "q": np.float32(0.25)})
    table.append({"steps": 30.0, "q": 2**60, "loss": 0.1 + 0.2})
    assert table.path.read_text().splitlines() == [
        "steps,loss,q",
        "10,0.5,",
        "20,,0.25",
        "30,0.30000000000000004,1152921504606846976",
    ]


def test_any_key_gets_one_heading_of_its_own(tmp_path):
    keys = ["return/a,b", "return/a%2Cb", 'say "x"', "two\nlines", "=1+1", "return/ägent"]
    table = CsvTable(tmp_path / "a.csv")
    table.append({"steps": 1} | {key: index for index, key in enumerate(keys)})
    header, row = csv.reader(table.path.read_text(encoding="utf-8").splitlines())
    assert [urllib.parse.unquote(heading) for heading in header] == ["steps", *keys]
    assert "%3D1+1" in header
    assert row == ["1", "0", "1", "2", "3", "4", "5"]


def test_cutting_back_removes_later_rows_later_columns_and_a_torn_line(table):
    extent = table.extent()
    table.append({"steps": 10, "loss": 0.75})
    table.append({"steps": 20, "loss": 0.25, "q": 1.0})
    with table.path.open("a") as file:
        file.write("30,0.1")
    CsvTable(table.path, extent).append({"steps": 20, "loss": 0.125})
    assert table.path.read_text() == "steps,loss\n10,0.5\n20,0.125\n"


def test_a_file_that_was_deleted_after_the_checkpoint_repeats_no_rows(table):
    extent = table.extent()
    table.path.unlink()
    table.append({"steps": 20, "loss": 0.1})
    assert table.path.read_text() == "steps,loss\n20,0.1\n"
    CsvTable(table.path, extent).append({"steps": 20, "loss": 0.2})
    assert table.path.read_text() == "steps,loss\n20,0.2\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_that_a_spreadsheet_saved_loses_no_rows(table, encoding):
    table.append({"steps": 20, "loss": 0.25})
    extent = table.extent()
    table.path.write_text(table.path.read_text(), encoding=encoding, newline="\r\n")
    CsvTable(table.path, extent).append({"steps": 30, "loss": 0.125})
    assert table.path.read_bytes() == b"steps,loss\n10,0.5\n20,0.25\n30,0.125\n"


@pytest.mark.parametrize("row", [{"steps": 20, "loss": 0.25}, {"steps": 20, "new_column": 0.25}])
def test_a_full_disk_tears_no_row(table, row):
    with pytest.raises(OSError, match="too large"), full_disk(table.path.stat().st_size + 4):
        table.append(row)
    table.append({"steps": 30, "loss": 0.125})
    assert table.path.read_text() == "steps,loss\n10,0.5\n30,0.125\n"
