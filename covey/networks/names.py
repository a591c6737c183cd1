"""The names under which weights are stored.

Every module of Covey's states its own name, and a variable's name is the path of those, as in
policy/group_red/torso/linear_0/w. What serves one group has that group as a step of its path.
"""

import collections
import itertools
import re
from collections.abc import Collection, Iterable, Iterator

POLICY, CRITIC, CENTRAL = "policy", "critic", "central"
EPSILON, TEMPERATURE = "epsilon", "temperature"  # A policy carries them, and has not learned them.
ONLINE, TARGET, REWARDS = "online", "target", "rewards"  # What a checkpoint puts in front.


def of_group(group: str) -> str:
    """Returns the step of a path that stands for a group."""
    return f"group_{group}"


def group_in(name: str, groups: Collection[str]) -> str | None:
    """Returns which of `groups` a weight serves, or None if it serves them all."""
    steps = {of_group(group): group for group in groups}
    return next((steps[step] for step in name.split("/") if step in steps), None)


def matched(names: Collection[str], others: Iterable[str]) -> dict[str, str]:
    """Pairs each of `names`, in turn, with one that differs only in its numbers, by their rank.

    Keras counts its layers over a whole process, so one network's dense_1 is another's dense_5.
    """

    def ranked(some: Iterable[str]) -> dict[tuple[str, int], str]:
        ranks: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
        numbered = sorted((_split_numbers(name), name) for name in some)
        return {(stem, next(ranks[stem])): name for (stem, _), name in numbered}

    theirs = ranked(others)
    ours = {name: key for key, name in ranked(names).items()}
    return {name: theirs[ours[name]] for name in names if ours[name] in theirs}


def _split_numbers(name: str) -> tuple[str, list[int]]:
    """Maps a/dense_3/kernel to a/dense/kernel and [0, 3, 0]."""
    parts = [re.fullmatch(r"(.*?)(?:[_#](\d+))?", part, re.DOTALL) for part in name.split("/")]
    return "/".join(x[1] for x in parts if x), [int(x[2] or 0) for x in parts if x]
