"""Keeps a spreadsheet from running the names in a CSV file."""

import re

_FORMULA = re.compile(r"(^|;)(?=\s*[=+\-@])")  # In some countries a semicolon starts a cell.


def as_text_cell(text: str) -> str:
    """Puts a quote before what would be taken for a formula."""
    return _FORMULA.sub(r"\1'", text)
