"""A comparison's files. They replace only what a report wrote, and nobody has changed."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path

import pydantic

from covey.errors import UsageError
from covey.reports import figure, latex, tables
from covey.reports.presentation import Presentation
from covey.runs import atomic
from covey.runs.migrations import reports as earlier_reports

MARL_EVAL = "marl-eval.json"

_OPTIONAL = MARL_EVAL, "differences.csv", "differences.tex"
_RECORD_NAME = ".covey-report.json"  # For each file, the digests of what a report wrote there.
_RECORD = pydantic.TypeAdapter(dict[str, list[str]])


def render(shown: Presentation) -> dict[str, bytes]:
    """Returns each file's contents by its name."""
    pictures, comparison = figure.render(shown), shown.comparison
    texts = {
        "report.html": tables.as_page(shown, pictures["png"]),
        "scores.csv": tables.as_csv(tables.score_rows(comparison)),
        "scores.tex": latex.scores(shown),
        "curves.csv": tables.as_csv(tables.curve_rows(comparison)),
        "runs.csv": tables.as_csv(tables.run_rows(comparison)),
    }
    if shown.differences:
        texts["differences.csv"] = tables.as_csv(tables.difference_rows(shown.differences))
        texts["differences.tex"] = latex.differences(shown)
    encoded = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    return encoded | {f"report.{kind}": data for kind, data in pictures.items()}


def write(
    contents: Mapping[str, bytes],
    folder: Path,
    record_name: str = _RECORD_NAME,
    obsolete: Collection[str] = _OPTIONAL,
) -> None:
    """Writes nothing if a file is in the way. `obsolete` ones of an earlier report do not stay."""
    record = folder / record_name
    own = _own_files(record, {*contents, *obsolete})
    if theirs := [x for x in contents if x not in own and os.path.lexists(folder / x)]:
        raise UsageError(
            f"{folder} has {', '.join(theirs)}, which Covey did not write, or which changed since. "
            "Move that away, or choose another --out."
        )
    atomic.make_directory(folder)
    new = {name: [_digest(data)] for name, data in contents.items()}
    # After a kill, each file is the old one or the new one.
    both = {name: own.get(name, []) + new.get(name, []) for name in own | new}
    atomic.write_text(record, json.dumps(both))
    for name, data in contents.items():
        atomic.write_bytes(folder / name, data)
    for name in own.keys() - contents.keys():
        (folder / name).unlink()
    atomic.write_text(record, json.dumps(new))


def _own_files(record_path: Path, names: set[str]) -> dict[str, list[str]]:
    """Returns the digest of each file that is as a report left it."""
    paths = [record_path.parent / name for name in names]
    present = {x.name: x.read_bytes() for x in paths if x.is_file() and not x.is_symlink()}
    digests = {name: _digest(data) for name, data in present.items()}
    try:
        record = _RECORD.validate_json(record_path.read_bytes())
    except (FileNotFoundError, pydantic.ValidationError):
        record = {name: [digests[name]] for name in earlier_reports.unchanged(present)}
    return {name: [digest] for name, digest in digests.items() if digest in record.get(name, ())}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
