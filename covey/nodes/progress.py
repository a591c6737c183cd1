"""A progress bar on a terminal, and plain lines anywhere else."""

import sys
from typing import Any

import tqdm

from covey.console import say

_SECONDS_BETWEEN_LINES = 10.0
_FACTS = "{n:,}/{total:,} steps, {rate_noinv_fmt}, {remaining} left{postfix}"


class Progress:
    """Shows steps, rate, time left and the latest evaluation's return."""

    def __init__(self, total: int, done: int, shown: bool) -> None:
        self._bar = tqdm.tqdm(
            total=total,
            initial=min(done, total),
            unit=" steps",
            unit_scale=True,
            disable=not shown,
            **(_as_bar() if sys.stderr.isatty() else _as_lines()),
        )

    def show(self, steps: int, mean_return: float | None) -> None:
        bar = self._bar
        bar.set_postfix_str("" if mean_return is None else f"return {mean_return:.4g}", False)
        bar.update(min(steps, bar.total) - bar.n)

    def close(self) -> None:
        bar = self._bar
        if not bar.disable and bar.n == bar.total > bar.initial:
            bar.refresh()  # However short the run, its end gets a line.
        bar.close()


def _as_bar() -> dict[str, Any]:
    bar_format = "{percentage:3.0f}%|{bar}| " + _FACTS
    return {"bar_format": bar_format, "smoothing": 0.05, "dynamic_ncols": True}


def _as_lines() -> dict[str, Any]:
    return {
        "file": _Lines(),
        "bar_format": _FACTS,
        "smoothing": 0,
        "delay": _SECONDS_BETWEEN_LINES,
        "mininterval": _SECONDS_BETWEEN_LINES,
        "miniters": 0,
        "position": 0,
        "leave": False,
    }


class _Lines:
    """Gives each state of a bar a line of standard error, where tqdm would overwrite the last."""

    def write(self, text: str) -> None:
        if line := text.strip():
            say(f"{line}\n")
