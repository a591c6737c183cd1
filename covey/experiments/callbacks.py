"""What a user's callback is, and what it sees of a run."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from covey.errors import UsageError
from covey.runs.progress import Evaluation

_METHODS = "on_start", "on_evaluation", "on_save"


class Requests(Protocol):
    def stop(self, reason: str) -> None: ...

    def change_env_args(self, arguments: Mapping[str, Any]) -> None: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class LiveRun:
    """A run at one call of its callback. What that asks for counts once it has returned.

    Attributes:
        directory: where the run is stored.
        seed: the run's.
        budget: the steps that it is to train for.
        steps: those behind the weights that have just been evaluated or saved.
        latest: the latest evaluation, if any, with `steps`, `score` and `means`.
        best: likewise, the one of the best snapshot.
        training: the mean measures of the training episodes that have ended since the evaluation
            before, with the present `env_args`. It is empty if none has.
        env_args: the arguments that it trains with.
        state: the callback's own memory, which checkpoints hold.
    """

    directory: Path
    seed: int
    budget: int
    steps: int
    latest: Evaluation | None
    best: Evaluation | None
    training: Mapping[str, float]
    env_args: Mapping[str, Any]
    state: dict[str, Any]
    _requests: Requests = dataclasses.field(repr=False)

    def stop(self, reason: str = "the callback asked for it") -> None:
        """Ends the run as if its budget were spent."""
        self._requests.stop(reason)

    def change_env_args(self, **arguments: Any) -> None:
        """Trains with these from now on. Evaluations keep the run's own.

        Raises:
            UsageError: if the environment refuses them, or would have other agents or spaces.
        """
        self._requests.change_env_args(arguments)


class Callback:
    """Override any of the methods. They run in the trainer's process, while training waits."""

    def on_start(self, run: LiveRun) -> None:
        """Is called once in a run, before its first step, and not again at a resume."""

    def on_evaluation(self, run: LiveRun) -> None:
        """Is called after each evaluation, which is `run.latest`."""

    def on_save(self, run: LiveRun) -> None:
        """Is called once a checkpoint and its snapshots are on the disk."""


# A function is called after each evaluation.
GivenCallback = Callback | type[Callback] | Callable[[LiveRun], object]


class _Function(Callback):
    def __init__(self, function: Callable[[LiveRun], object]) -> None:
        self._function = function

    def on_evaluation(self, run: LiveRun) -> None:
        self._function(run)


def require_callback(given: Any) -> None:
    """Refuses now what would fail, or do nothing, only at an evaluation."""
    kind = given if isinstance(given, type) else type(given)
    if not issubclass(kind, Callback):
        if isinstance(given, type) or not callable(given):
            message = f"callback should be a function or a covey.Callback, unlike {kind.__name__}."
            raise UsageError(message).about("callback")
        _require_arguments(given, 1, "the function should take one argument, the run")
        return
    if all(getattr(kind, name) is getattr(Callback, name) for name in _METHODS):
        message = f"the callback {kind.__name__} has none of the methods {', '.join(_METHODS)}."
        raise UsageError(message).about("callback")
    if given is kind:
        _require_arguments(kind, 0, f"{kind.__name__} takes arguments, so name an instance of it")
    for name in _METHODS:
        if inspect.isfunction(method := inspect.getattr_static(kind, name)):
            _require_arguments(method, 2, f"{name} should take self and the run")


def made(given: GivenCallback) -> Callback:
    if isinstance(given, type):
        return given()
    return given if isinstance(given, Callback) else _Function(given)


def _require_arguments(function: Callable[..., Any], count: int, complaint: str) -> None:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        raise UsageError(f"callback: {complaint}.").about("callback") from None
    except ValueError:  # A built-in one may not tell.
        pass
