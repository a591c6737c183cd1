"""Recognises the files of a report of format 1, which kept no record of them.

Its page holds the picture and two of the tables, so the files vouch for each other.
"""

import base64
import contextlib
import csv
import html
import io
import json
import math
import re
from collections.abc import Callable, Mapping

from PIL import Image

_PAGE = re.compile(
    r'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<meta name="viewport" [^<]*'
    r"<title>(Comparison by [^<]*)</title>\n<style>[^<]*</style>\n<h1>\1</h1>\n"
    r"<ul>(?:<li>[^<]*</li>)*</ul>\n"
    r'<img alt="Learning curves and scores" src="data:image/png;base64,([^"]*)">\n'
    r"<p>Lines are interquartile means [^<]*only some runs did\.</p>\n"
    r"<h2>Scores</h2>\n<table>\n((?:<tr>.*\n)+)</table>\n"
    r"<h2>Runs</h2>\n<table>\n((?:<tr>.*\n)+)</table>\n</html>\n"
)
_CURVE_HEADINGS = ["task", "method", "axis", "at", "iqm", "low", "high", "runs"]

Rows = list[list[str]]


def unchanged(files: Mapping[str, bytes]) -> set[str]:
    """Takes the contents of a folder's files by their names, and returns the report's names."""
    page = _PAGE.fullmatch(files.get("report.html", b"").decode(errors="replace"))
    if page is None:
        return set()
    scores, runs = _table(page[3]), _table(page[4])
    entries = {(_plain(task), _plain(method)) for task, method, *_ in runs[1:]}
    checks: dict[str, Callable[[bytes], bool]] = {
        "report.html": lambda _: True,
        "report.png": lambda data: data == base64.b64decode(page[2]),
        "report.pdf": lambda data: _is_figure(data, base64.b64decode(page[2])),
        "scores.csv": lambda data: _agree(_rows(data), scores),
        "runs.csv": lambda data: _agree(_rows(data), runs),
        "curves.csv": lambda data: _are_curves(_rows(data), entries),
        "marl-eval.json": lambda data: _is_export(data, entries),
    }
    found = set()
    for name in checks.keys() & files.keys():
        with contextlib.suppress(ValueError, TypeError, AttributeError, OSError, csv.Error):
            if checks[name](files[name]):
                found.add(name)
    return found


def _table(lines: str) -> Rows:
    cells = (re.findall(r"<t[hd]>([^<]*)</t[hd]>", line) for line in lines.splitlines())
    return [[*map(html.unescape, row)] for row in cells if len(row) > 1]


def _rows(data: bytes) -> Rows:
    """Raises `ValueError` unless writing the rows again gives the same bytes."""
    rows, again = list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))), io.StringIO()
    csv.writer(again).writerows(rows)
    if again.getvalue().encode("utf-8-sig") != data:
        raise ValueError("it was saved again")
    return rows


def _plain(name: str) -> str:
    """A CSV file put a quote before what a spreadsheet would take for a formula."""
    return name.replace("'", "").lower()


def _agree(rows: Rows, shown: Rows) -> bool:
    def same(cell: str, text: str) -> bool:
        if _plain(cell) == _plain(text) or (cell, text) == ("", "-"):
            return True
        number = float(cell)
        return text == (f"{number:.4g}" if abs(number) < 1000 else f"{number:,.0f}")

    pairs = (pair for both in zip(rows, shown, strict=True) for pair in zip(*both, strict=True))
    return all(same(*pair) for pair in pairs)


def _are_curves(rows: Rows, entries: set[tuple[str, str]]) -> bool:
    headings, *points = rows
    return (
        headings == _CURVE_HEADINGS
        and {(_plain(task), _plain(method)) for task, method, *_ in points} == entries
        and all(len(row) == len(headings) and row[-1].isdecimal() for row in points)
        and all(cell == repr(float(cell)) for row in points for cell in row[3:-1] if cell)
    )


def _is_figure(pdf: bytes, png: bytes) -> bool:
    """It is Matplotlib's one page, of the picture's size, and nothing has been appended."""
    picture = Image.open(io.BytesIO(png))
    pages = re.findall(rb"/MediaBox \[ 0 0 792 ([\d.]+) \]", pdf)
    return (
        len(pages) == pdf.count(b"/MediaBox") == pdf.count(b"%%EOF") == 1
        and pdf.endswith(b"%%EOF\n")
        and b"/Producer (Matplotlib pdf backend" in pdf
        and math.isclose(float(pages[0]) / 792, picture.height / picture.width, rel_tol=2e-3)
    )


def _is_export(data: bytes, entries: set[tuple[str, str]]) -> bool:
    exported = json.loads(data)
    tasks = {name: task for each in exported.values() for name, task in each.items()}
    named = {(_plain(name), _plain(method)) for name, task in tasks.items() for method in task}
    is_laid_out = [*exported] in (["covey"], [*tasks])
    return is_laid_out and named == entries and json.dumps(exported).encode() == data
