"""Writes a comparison into a folder."""

import io
import warnings
from pathlib import Path

import matplotlib

from covey.reports import figure, tables
from covey.reports.comparison import Comparison
from covey.runs import atomic

_DOTS_PER_INCH = 150
_TALLEST_PNG = 30_000  # In dots.


def write(comparison: Comparison, folder: Path) -> None:
    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(figure.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables have the name whole.
        drawn = figure.draw(comparison)
        dpi = min(_DOTS_PER_INCH, _TALLEST_PNG / drawn.get_figheight())
        drawn.savefig(png, format="png", dpi=dpi)
        drawn.savefig(pdf, format="pdf")
    texts = {
        "report.html": tables.as_page(comparison, png.getvalue()),
        "scores.csv": tables.as_csv(tables.score_rows(comparison)),
        "curves.csv": tables.as_csv(tables.curve_rows(comparison)),
        "runs.csv": tables.as_csv(tables.run_rows(comparison)),
    }
    for name, text in texts.items():
        atomic.write_bytes(folder / name, text.encode(errors="backslashreplace"))
    atomic.write_bytes(folder / "report.png", png.getvalue())
    atomic.write_bytes(folder / "report.pdf", pdf.getvalue())
