"""Keeps a number of a sweep's runs going until all have ended."""

import collections
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from covey.console import warn
from covey.environments import credentials
from covey.errors import NodeError, UsageError
from covey.evaluation.play import LONGEST_EPISODE, UNFINISHED
from covey.nodes import interrupts
from covey.sweeps.member import Member
from covey.sweeps.processes import Process

_SECONDS_BETWEEN_LOOKS = 0.1
_LOG_TAIL_BYTES = 4096

Start = Callable[[Sequence[str], Path, str], Process]


class SweepStopped(KeyboardInterrupt):
    """A signal stopped a sweep, whose runs were saved first."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def run_all(members: Sequence[Member], jobs: int, start: Start) -> list[Member]:
    """Prints a line as each run ends, and returns those that failed."""
    waiting, failed = collections.deque(members), []
    running: dict[Process, Member] = {}
    alone = min(jobs, len(members)) == 1

    def settle(member: Member, failure: str | None) -> None:
        done = len(members) - len(waiting) - len(running)
        if failure:
            failed.append(member)
        outcome = f"failed: {failure}" if failure else _score(member)
        print(f"[{done}/{len(members)}] {member.directory}: {outcome}", flush=True)

    with interrupts.deferred() as should_stop:
        while (waiting or running) and not should_stop():
            if waiting and len(running) < jobs:
                member = waiting.popleft()
                try:
                    arguments = member.prepare(alone)
                    running[start(arguments, member.log_path.absolute(), os.getcwd())] = member
                except (UsageError, OSError) as error:
                    settle(member, str(error))
                continue
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            for process, member in list(running.items()):
                ended, failure = _outcome(process, member)
                if ended:
                    settle(running.pop(process), failure)
        if should_stop():
            warn(interrupts.acknowledgement(should_stop.signal_number))
            _stop(running)
            raise SweepStopped(should_stop.signal_number)
    return failed


def _stop(running: dict[Process, Member]) -> None:
    for process in running:
        process.stop()
    for process, member in running.items():
        while not _outcome(process, member)[0]:
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def _outcome(process: Process, member: Member) -> tuple[bool, str | None]:
    """Returns whether the run has ended, and why if it failed."""
    try:
        status = process.poll()
    except NodeError as error:
        return True, str(error)
    if status is None:
        return False, None
    if status == 0 and (problems := member.problems()):
        return True, " ".join(problems)
    if status == 0 and member.scores():
        return True, None
    cause = f"signal {-status} ended it" if status < 0 else _last_words(member.log_path)
    return True, f"{credentials.scrubbed(cause, member.values['env_args'])} (see {member.log_path})"


def _score(member: Member) -> str:
    scores = member.scores()
    assert scores
    returns, cut = scores.episodes["mean_return"], sum(scores.episodes.get(UNFINISHED, ()))
    text = f"mean return {statistics.fmean(returns):.4g} over {len(returns):,} fresh episodes"
    return text + (f", {cut:,.0f} cut off unfinished at {LONGEST_EPISODE:,} steps" if cut else "")


def _last_words(log: Path) -> str:
    """Returns Covey's own message, or else the last line of a traceback."""
    try:
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - _LOG_TAIL_BYTES, 0))
            lines = file.read().decode(errors="replace").strip().splitlines()
    except OSError as error:
        return f"its log cannot be read: {error.strerror}"
    own = [line for line in lines[-2:] if line.startswith("covey: ")]
    return (own or lines or ["it printed nothing"])[-1].removeprefix("covey: ")
