"""Makes the docs' tables and plots from the results that benchmarks.learning has written.

    python -m benchmarks.results

A page gets a suite's table between `<!-- suite: NAME -->` and `<!-- end -->`.
"""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from benchmarks import plots
from benchmarks.suites import SUITES, Suite

CHECKOUT = Path(__file__).resolve().parent.parent
PAGES = CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))
_TABLE = re.compile(r"<!-- suite: (\w+) -->\n.*?<!-- end -->", re.DOTALL)


class Result(TypedDict):
    """One run. `scores`, `random` and `rule` are by measure, and `curves` by "file/column"."""

    case: str
    seed: int
    commit: str
    command: str
    steps: int
    seconds: int
    scores: dict[str, float | None]
    random: dict[str, float]
    rule: dict[str, float]
    curves: dict[str, tuple[list[float], list[float]]]


def read(suite: str) -> list[Result]:
    path = _path(suite)
    return [*map(json.loads, path.read_text("utf-8").splitlines())] if path.exists() else []


def write(suite: str, new: Iterable[Result]) -> None:
    """Each takes the place of any earlier one of its case and seed."""
    order = [*SUITES[suite].cases]
    kept = {
        (order.index(x["case"]), x["seed"]): x for x in (*read(suite), *new) if x["case"] in order
    }
    _path(suite).parent.mkdir(exist_ok=True)
    _path(suite).write_text("".join(f"{json.dumps(kept[key])}\n" for key in sorted(kept)), "utf-8")


def table(suite: Suite, results: Sequence[Result]) -> str:
    """Returns Markdown, without the columns that say nothing."""
    rows = []
    for label, runs in _by_case(suite, results).items():
        for measure in runs[0]["scores"]:
            scores = [np.inf if (x := run["scores"][measure]) is None else x for run in runs]
            row = {
                "Case": label,
                "Measure": f"`{measure}`",
                "Steps": f"{max(run['steps'] for run in runs):,}",
                "Each seed": ", ".join(map(number, scores)),
                "Mean": number(np.mean(scores)),
            }
            for column, beside in (("Rule", "rule"), ("Random play", "random")):
                values = [run[beside][measure] for run in runs if measure in run[beside]]
                row[column] = number(np.mean(values)) if values else ""
            rows.append(row | {"Time": f"{np.median([run['seconds'] for run in runs]):,.0f} s"})
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    if {row["Measure"] for row in rows} == {"`mean_return`"}:
        columns.remove("Measure")
    header, *body = (
        f"| {' | '.join(x)} |" for x in (columns, *(map(r.get, columns) for r in rows))
    )
    seeds, commits = (", ".join(sorted({str(x[k]) for x in results})) for k in ("seed", "commit"))
    source = f"Seed{'s' * (',' in seeds)} {seeds}, at {commits}."
    return "\n".join([header, "|---" * len(columns) + "|", *body, "", source])


def with_tables(page: str) -> str:
    def current(found: re.Match[str]) -> str:
        name = found[1]
        return f"<!-- suite: {name} -->\n{table(SUITES[name], read(name))}\n<!-- end -->"

    return _TABLE.sub(current, page)


def with_measured(page: str, name: str, text: str) -> str:
    """Puts a table that is no suite's between `<!-- measured: NAME -->` and `<!-- end -->`."""
    place = re.compile(f"(<!-- measured: {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    return place.sub(lambda found: f"{found[1]}{text}\n{found[2]}", page)


def replace(name: str, text: str) -> None:
    for page in PAGES:
        page.write_text(with_measured(page.read_text("utf-8"), name, text), "utf-8")


def publish(suites: Iterable[str]) -> None:
    """Rewrites all tables, and those plots of the `suites` that a page shows."""
    pages = {page: with_tables(page.read_text("utf-8")) for page in PAGES}
    for page, text in pages.items():
        page.write_text(text, "utf-8")
    for name in suites:
        if (results := read(name)) and any(f"plots/{name}.png" in x for x in pages.values()):
            by_case = _by_case(SUITES[name], results)
            curves = {label: [run["curves"] for run in runs] for label, runs in by_case.items()}
            plots.draw(SUITES[name].title, curves, CHECKOUT / f"docs/plots/{name}.png")


def _path(suite: str) -> Path:
    return CHECKOUT / f"benchmarks/measured/{suite}.jsonl"


def _by_case(suite: Suite, results: Sequence[Result]) -> dict[str, list[Result]]:
    by_case = {label: [x for x in results if x["case"] == label] for label in suite.cases}
    return {label: runs for label, runs in by_case.items() if runs}


def number(value: float) -> str:
    if np.isinf(value):
        return "never"
    return (f"{value:.3g}" if abs(value) < 100 else f"{value:,.0f}").replace("-", "−")


if __name__ == "__main__":
    publish(SUITES)
