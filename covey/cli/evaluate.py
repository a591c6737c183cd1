"""`covey evaluate`."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

from covey.cli.values import add_environment_arguments, parse_pairs, whole_number
from covey.evaluation import snapshot_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="DIR_OR_SNAPSHOT", help="a run, for its latest snapshot, or a snapshot"
    )
    add_environment_arguments(parser, " (default: the one that it was trained on)")
    parser.add_argument(
        "--episodes", type=whole_number, default=100, metavar="N", help="(default: 100)"
    )
    parser.add_argument("--seed", type=whole_number, default=0, metavar="N", help="(default: 0)")
    parser.add_argument("--random", action="store_true", help="score random play too")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def evaluate(options: argparse.Namespace) -> None:
    """Score a snapshot, without exploration noise."""
    scores = snapshot_scores.evaluate(
        options.path,
        options.env,
        parse_pairs("--env-arg", options.env_arg),
        episodes=options.episodes,
        seed=options.seed,
        random=options.random,
    )
    if options.json:
        print(json.dumps(scores))
        return
    print(_summary("Snapshot", scores))
    if options.random:
        print(_summary("Random play", scores["random"]))


def _summary(player: str, scores: Mapping[str, Any]) -> str:
    error = "" if scores["standard_error"] is None else f" ± {scores['standard_error']:.2g}"
    mean, team = f"{scores['mean_return']:.4g}{error}", f"{scores['team_return']:.4g}"
    lines = [f"{player}: mean return {mean}, team return {team}, {scores['episodes']:,} episodes"]
    if len(scores["group_returns"]) > 1:
        lines += [f"  {name}: {value:.4g}" for name, value in scores["group_returns"].items()]
    for kind, label in (("costs", "{} cost"), ("tallies", "{}")):
        lines += [
            f"  {label.format(name)} per episode: {x:.4g}" for name, x in scores[kind].items()
        ]
    return "\n".join(lines)
