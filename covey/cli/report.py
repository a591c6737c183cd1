"""`covey report`."""

import argparse
import json
from pathlib import Path

from covey.cli.values import whole_number
from covey.console import as_argument, say
from covey.errors import UsageError, refused_write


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
        raise UsageError(f"{refused_write(error, out)} Choose another --out.") from error
    print(f"{compared.measure}: interquartile means, with 95% intervals\n")
    print(tables.as_text(compared), *(f"Note: {note}" for note in compared.notes), sep="\n")
    print(f"\nWrote {', '.join(sorted(contents))} to {out}", flush=True)
    for warning in warnings:
        say(f"marl-eval: {warning}\n")
    winners = [task.entries[0] for task in compared.tasks]
    runs = [x.runs[x.scores.argmin() if options.lowest else x.scores.argmax()] for x in winners]
    print("Watch the winner:" if all(run.draws for run in runs) else "Evaluate the winner:")
    for run in runs:
        print(f"  covey evaluate {as_argument(run.shown_path)}" + " --video winner.gif" * run.draws)
