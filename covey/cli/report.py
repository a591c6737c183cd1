"""`covey report`."""

import argparse
import json
import shlex
import sys
from pathlib import Path

from covey.cli.values import whole_number
from covey.errors import UsageError
from covey.reports.gathering import gather
from covey.runs import atomic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", metavar="DIR", help="runs, or folders that hold runs")
    parser.add_argument(
        "--out", metavar="DIR", help="(default: DIR/report, or report for several DIRs)"
    )
    parser.add_argument(
        "--metric",
        default="mean_return",
        metavar="NAME",
        help="a column of evaluation.csv, or a key of info (default: mean_return)",
    )
    parser.add_argument("--lowest", action="store_true", help="the lowest score is the best")
    parser.add_argument(
        "--steps",
        type=whole_number,
        metavar="N",
        help="where to compare (default: as far as all of a task's runs got)",
    )
    parser.add_argument(
        "--no-marl-eval",
        action="store_true",
        help="leave out marl-eval.json, for which every run's best snapshot has to play",
    )


def report(options: argparse.Namespace) -> None:
    """Compare runs: learning curves, and scores with confidence intervals."""
    if options.steps is not None and options.steps < 1:
        raise UsageError(f"steps = {options.steps}: it should be at least 1.")
    gathered = gather(options.folders, options.metric)
    from covey.reports import comparison, files, marl_eval, tables  # They take a second to load.

    compared = comparison.compare(gathered, options.steps, options.lowest)
    home = options.folders[0] if len(options.folders) == 1 else "."
    out = Path(options.out or Path(home, "report")).expanduser()
    try:
        atomic.make_directory(out)
        files.write(compared, out)
    except OSError as error:
        raise UsageError(
            f"cannot write to {out}: {error.strerror}. Choose another --out."
        ) from error
    print(f"{compared.measure}: interquartile means, with 95% intervals\n")
    print(tables.as_text(compared), *(f"Note: {note}" for note in compared.notes), sep="\n")
    print(f"\nWrote report.html, .png, .pdf and three CSV files to {out}", flush=True)
    if options.no_marl_eval:
        (out / "marl-eval.json").unlink(missing_ok=True)  # It would be of other runs.
    else:
        print("Playing each best snapshot, for marl-eval.json.", flush=True)
        exported = marl_eval.export(compared, lambda x: print(f"marl-eval: {x}", file=sys.stderr))
        atomic.write_text(out / "marl-eval.json", json.dumps(exported))
    print("Watch the winner:")
    for task in compared.tasks:
        winner = task.entries[0]
        best = winner.runs[winner.scores.argmin() if options.lowest else winner.scores.argmax()]
        print(f"  covey evaluate {shlex.quote(str(best.path))} --video winner.gif")
