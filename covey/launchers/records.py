"""What a run's files say of its experiment."""

from collections.abc import Sequence
from typing import Any

from covey.environments.spec_files import spec_to_json
from covey.errors import UsageError
from covey.launchers import experiment_files
from covey.launchers.plan import Plan
from covey.runs import config_file
from covey.runs.directory import RunDirectory


def begin(plan: Plan, run: RunDirectory, initialised: Sequence[str]) -> None:
    """Claims the directory, and starts a run in it. `initialised` says where weights came from."""
    description = {
        **experiment_files.origin(plan.experiment, plan.names),
        "team": spec_to_json(plan.spec),
        "python_only": [key for key, name in plan.names.items() if name is None],
        "automatic": plan.automatic,
        "initialised": initialised,
    }
    run.create(_config_text(plan), description)


def require_resumable(plan: Plan, run: RunDirectory, steps: int) -> None:
    """Raises `UsageError` unless the plan can go on from a checkpoint of `steps`."""
    # The last round of all the copies may have gone a little past the stored budget.
    if config_file.read(run.config_path).get("steps") != plan.experiment.steps < steps:
        raise UsageError(
            f"steps = {plan.experiment.steps:,} is the new total, "
            f"and the run has already made {steps:,}."
        )


def resume(plan: Plan, run: RunDirectory, steps: int) -> int:
    """Records that the run goes on from `steps`, and returns the step at which its task began.

    Call it only once the checkpoint has been restored.
    """
    run.write_config(_config_text(plan))
    return 0


def snapshot_facts(plan: Plan, run: RunDirectory) -> dict[str, Any]:
    """Returns what a snapshot says of where it comes from."""
    return experiment_files.origin(plan.experiment, plan.names)


def _config_text(plan: Plan) -> str:
    return config_file.as_text(experiment_files.config_values(plan.experiment, plan.names))
