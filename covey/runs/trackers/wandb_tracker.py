"""Weights & Biases."""

import os
import secrets
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import wandb

from covey.errors import UsageError
from covey.runs.csv_files import STEPS
from covey.runs.trackers.base import DEFAULT_PROJECT, Heading, Outcome, Row, Tracker

_EXIT_CODES = {"finished": 0, "failed": 1, "interrupted": 255}  # W&B's own for Ctrl-C.
_REFUSALS = 401, 403
# W&B would describe this process, which is not the one that trains.
_ONLY_THE_RUN = {
    "console": "off",
    "save_code": False,
    "symlink": False,  # Links to its cache would break a copy of the run's directory.
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
}


class WandbTracker(Tracker):
    _run: Any

    def check(self, project: str | None) -> None:
        try:
            wandb.Settings(project=project)
            wandb.login(verify=True)  # It does nothing offline, and cannot prompt in this process.
        except (wandb.errors.UsageError, wandb.errors.AuthenticationError, ValueError) as error:
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            if error.__cause__ and status not in _REFUSALS:
                raise
            said = "The server refuses the API key." if error.__cause__ else str(error)
            offline = " WANDB_MODE=offline needs no login." * ("key" in said.lower())
            raise UsageError(said + offline) from error

    def open(self, heading: Heading, folder: Path) -> str:
        link = self._link
        project = heading.project or link.project or os.getenv("WANDB_PROJECT") or DEFAULT_PROJECT
        if project != link.project:
            link.forget()
        is_new = not link.entries
        # The variable would name the record that a copy, or a run in another project, has left.
        given = None if link.project else os.getenv("WANDB_RUN_ID")
        link.id, link.project = link.id or given or secrets.token_hex(6), project
        run = self._run = wandb.init(
            id=link.id,
            resume="allow",
            project=project,
            entity=link.place or None,
            group=heading.group,
            name=heading.name if is_new and not os.getenv("WANDB_NAME") else None,
            dir=os.getenv("WANDB_DIR") or str(folder),
            settings=wandb.Settings(**_ONLY_THE_RUN),
        )
        link.place, link.entries = run.entity or "", max(link.entries, run.step)
        run.config.update(heading.config, allow_val_change=True)
        # W&B drops a row whose own step does not rise, as a run's does not after a kill.
        run.define_metric(STEPS)
        run.define_metric("*", step_metric=STEPS)
        if run.disabled:
            return "W&B is disabled by its own settings"
        sync = f"`wandb sync {shlex.quote(os.path.dirname(run.dir))}`"
        if run.offline:
            return f"W&B records the run offline, for {sync}"
        return f"W&B records the run at {run.url}. If it loses touch, {sync} sends the rest"

    def add_rows(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self._log({STEPS: row.steps, **row.values})

    def add_video(self, path: Path, steps: int) -> None:
        self._log({STEPS: steps, "video": wandb.Video(str(path), format="mp4")})

    def close(self, outcome: Outcome, summary: Mapping[str, float], stopped: str | None) -> None:
        self._run.summary.update({**summary, "stopped": stopped})
        self._run.finish(exit_code=_EXIT_CODES[outcome])

    def _log(self, values: dict[str, Any]) -> None:
        self._run.log(values, step=self._link.entries, commit=True)
        self._link.entries += 1
