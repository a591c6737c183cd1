"""Hands the rows of metrics to the user's own Acme loggers."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Mapping

from acme.utils import loggers

from covey.console import warn
from covey.errors import UsageError

# Takes one of `LABELS`. Returns a logger for those rows, or None to leave them out.
LoggerFactory = Callable[[str], loggers.Logger | None]

LABELS = "trainer", "executors", "evaluation"


class UserLoggers:
    """A logger that raises is reported once and then asked again: it must not cost the run."""

    def __init__(self, factory: LoggerFactory | None) -> None:
        made = {label: factory(label) for label in LABELS} if factory else {}
        self._loggers = {label: logger for label, logger in made.items() if logger is not None}
        self._reported: set[str] = set()
        for label, logger in self._loggers.items():
            if not callable(getattr(logger, "write", None)):
                raise UsageError(
                    f"logger_factory({label!r}) returned a {type(logger).__name__}. "
                    "It must return an Acme logger or None."
                )

    def write(self, label: str, row: Mapping[str, float]) -> None:
        if label in self._loggers:
            with self._reporting_failure(label):
                self._loggers[label].write(dict(row))

    def close(self) -> None:
        for label, logger in self._loggers.items():
            with self._reporting_failure(label):
                getattr(logger, "close", lambda: None)()

    @contextlib.contextmanager
    def _reporting_failure(self, label: str) -> Iterator[None]:
        try:
            yield
        except Exception:
            if label not in self._reported:
                self._reported.add(label)
                cause = traceback.format_exc()
                warn(f"your logger of {label} failed, and the run goes on.\n{cause}")
