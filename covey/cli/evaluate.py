"""`covey evaluate`."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

from covey.cli.values import (
    PLAYER_HELP,
    add_environment_arguments,
    add_pairs,
    add_play_arguments,
    parse_pairs,
)
from covey.evaluation import snapshot_scores
from covey.evaluation.play import LONGEST_EPISODE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="DIR_OR_SNAPSHOT", help="a run, for its latest snapshot, or a snapshot"
    )
    add_environment_arguments(parser, " (default: the one that it was trained on)")
    add_play_arguments(parser)
    add_pairs(parser, "--player", "GROUP=PLAYER", f"leave a group to {PLAYER_HELP}")
    add_pairs(
        parser,
        "--opponent",
        "PLAYER",
        f"play {PLAYER_HELP} on each side (default for rivals: random)",
    )
    parser.add_argument(
        "--video", metavar="FILE", help="film a few episodes: .gif, .webp, .mp4, .webm"
    )
    parser.add_argument("--random", action="store_true", help="score random play too")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def evaluate(options: argparse.Namespace) -> None:
    """Score a snapshot, without exploration noise."""
    scores = snapshot_scores.evaluate(
        options.path,
        options.env,
        parse_pairs("--env-arg", options.env_arg),
        env_python=options.env_python,
        episodes=options.episodes,
        seed=options.seed,
        random=options.random,
        players=parse_pairs("--player", options.player, str),
        opponents=options.opponent,
        sample=options.sample,
        video=options.video,
    )
    if options.json:
        print(json.dumps(scores))
        return
    print(_summary("Snapshot", scores))
    if options.random:
        print(_summary("Random play", scores["random"]))
    if options.video:
        print(f"Wrote {options.video}")


def _summary(player: str, scores: Mapping[str, Any]) -> str:
    error = " (95%: {:.4g} to {:.4g})".format(*scores["interval"]) if scores["interval"] else ""
    mean, team = f"{scores['mean_return']:.4g}{error}", f"{scores['team_return']:.4g}"
    lines = [f"{player}: mean return {mean}, team return {team}, {scores['episodes']:,} episodes"]
    if scores["unfinished"]:
        lines.append(f"  {scores['unfinished']:,} were cut off after {LONGEST_EPISODE:,} steps")
    lines += [
        f"  against {name}: {x['return']:.4g}, ahead in {x['wins']:.1%} of the games "
        f"and behind in {x['losses']:.1%}"
        for name, x in scores.get("against", {}).items()
    ]
    lines += [f"  as {name}: {x:.4g}" for name, x in scores.get("return_as", {}).items()]
    if "against" not in scores and len(scores["group_returns"]) > 1:
        lines += [f"  {name}: {value:.4g}" for name, value in scores["group_returns"].items()]
    for kind, label in (("costs", "{} cost"), ("tallies", "{}")):
        lines += [
            f"  {label.format(name)} per episode: {x:.4g}" for name, x in scores[kind].items()
        ]
    lines += [
        f"  {key}: {last:.4g} at an episode's end, {scores['info_sums'][key]:.4g} summed over it"
        for key, last in scores["info"].items()
    ]
    return "\n".join(lines)
