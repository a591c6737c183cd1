"""`covey report`."""

import argparse
import json
import shlex
import sys
from pathlib import Path

from covey.cli.values import whole_number
from covey.errors import UsageError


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
        help="where to compare (default: where a task's shortest finished run ended)",
    )
    parser.add_argument("--no-marl-eval", action="store_true", help="leave out marl-eval.json")


def report(options: argparse.Namespace) -> None:
    """Compare runs: learning curves, and scores with confidence intervals."""
    if options.steps is not None and options.steps < 1:
        raise UsageError(f"steps = {options.steps}: it should be at least 1.")
    from covey.reports.gathering import gather

    gathered = gather(options.folders, options.metric)
    from covey.reports import comparison, files, marl_eval, tables  # They take a second to load.

    compared = comparison.compare(gathered, options.steps, options.lowest)
    home = options.folders[0] if len(options.folders) == 1 else "."
    out = Path(options.out or Path(home, "report")).expanduser()
    contents = files.render(compared)
    warnings: list[str] = []
    if not options.no_marl_eval:
        contents[files.MARL_EVAL] = json.dumps(marl_eval.export(compared, warnings.append)).encode()
    try:
        files.write(contents, out)
    except OSError as error:
        raise UsageError(
            f"cannot write to {out}: {error.strerror}. Choose another --out."
        ) from error
    print(f"{compared.measure}: interquartile means, with 95% intervals\n")
    print(tables.as_text(compared), *(f"Note: {note}" for note in compared.notes), sep="\n")
    print(f"\nWrote {', '.join(sorted(contents))} to {out}", flush=True)
    for warning in warnings:
        print(f"marl-eval: {warning}", file=sys.stderr)
    print("Watch the winner:")
    for task in compared.tasks:
        winner = task.entries[0]
        best = winner.runs[winner.scores.argmin() if options.lowest else winner.scores.argmax()]
        print(f"  covey evaluate {shlex.quote(best.shown_path)} --video winner.gif")
