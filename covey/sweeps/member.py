"""One run of a sweep: whether it is finished, and the command that advances it."""

import dataclasses
from pathlib import Path
from typing import Any

from covey.errors import UsageError
from covey.launchers.experiment import INCIDENTAL_SETTINGS, Budget
from covey.runs import atomic, config_file
from covey.runs.directory import RunDirectory
from covey.runs.snapshot_files import SnapshotDescription
from covey.settings import build

_REQUEST_NAME, _LOG_NAME = "sweep.toml", "sweep.log"


@dataclasses.dataclass(frozen=True)
class Member:
    """`values` are those of a config file. The run keeps them, to tell a changed sweep by."""

    directory: Path
    values: dict[str, Any]

    @property
    def log_path(self) -> Path:
        return self.directory / _LOG_NAME

    def require_unchanged(self) -> None:
        """Refuses a directory that holds anything but this run. Its budget may differ."""
        run, request = RunDirectory(self.directory), self.directory / _REQUEST_NAME
        if not run.exists():
            run.require_new()
            return
        if not request.exists():
            raise UsageError(f"{self.directory} holds a run of no sweep. Choose another --out.")
        before, now = config_file.read(request), config_file.parse(config_file.as_text(self.values))
        for key in sorted({*before, *now} - INCIDENTAL_SETTINGS - {"steps"}):
            old, new = (values.get(key, "its default") for values in (before, now))
            if old != new:
                raise UsageError(
                    f"{self.directory} was run with {key} = {config_file.value_text(old)}, not "
                    f"{config_file.value_text(new)}. Choose another --out, or let {key} vary."
                )

    def final_return(self) -> float | None:
        """Returns the last evaluation's mean return, or None if the run has more to do."""
        run = RunDirectory(self.directory)
        try:
            SnapshotDescription.read(run.snapshot_path("best"))
            saved = SnapshotDescription.read(run.snapshot_path("latest")).steps
            last = run.metric_rows("evaluation")[-1]
        except (UsageError, IndexError):
            return None
        return last["mean_return"] if min(saved, last["steps"]) >= self._steps else None

    def prepare(self, alone: bool) -> list[str]:
        """Returns the arguments of `covey` that start the run, or go on with it."""
        incidental = {} if alone else {"env_workers": 0}  # The other runs have the other cores.
        incidental |= {key: x for key, x in self.values.items() if key in INCIDENTAL_SETTINGS}
        flags = [f"--set={key}={config_file.value_text(x)}" for key, x in incidental.items()]
        directory = self.directory.absolute()
        if RunDirectory(directory).exists():
            return ["resume", str(directory), f"--steps={self._steps}", *flags]
        try:
            atomic.make_directory(directory)
            atomic.write_text(directory / _REQUEST_NAME, config_file.as_text(self.values))
        except OSError as error:
            raise UsageError(f"cannot write to {self.directory}: {error.strerror}.") from error
        return ["train", f"--config={directory / _REQUEST_NAME}", f"--out={directory}", *flags]

    @property
    def _steps(self) -> int:
        return build(Budget, {k: x for k, x in self.values.items() if k == "steps"}).steps
