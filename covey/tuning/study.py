"""A search's folder, with Optuna's study in it and a record of what was asked."""

import contextlib
import functools
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import optuna
import sqlalchemy

from covey.errors import UsageError, refused_write
from covey.runs import atomic
from covey.sweeps import request

DATABASE, STUDY_NAME = "study.db", "covey"

_REQUEST, _LOCK = "search.toml", ".covey-search.lock"


def has_begun(out: Path) -> bool:
    return (out / _LOCK).exists()


def require_fit(out: Path, asked: Mapping[str, Any]) -> None:
    """Refuses a folder that holds anything but this search."""
    if not has_begun(out):
        if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
            raise UsageError(f"{out} holds something that is no search. Choose another --out.")
    elif (out / _REQUEST).exists() and (found := request.difference(out / _REQUEST, asked)):
        raise UsageError(f"{out} was searched with {found[1]}. Choose another --out.")


@contextlib.contextmanager
def opened(out: Path, asked: Mapping[str, Any]) -> Iterator[optuna.storages.BaseStorage]:
    """Owns the folder for the block, and yields a storage that holds the study."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with contextlib.ExitStack() as stack:
        try:
            atomic.make_directory(out)
            stack.enter_context(filelock.FileLock(out / _LOCK, timeout=0))
            request.write(out / _REQUEST, asked)
        except filelock.Timeout:
            raise UsageError(f"{out} is in use by another search. Wait for it to end.") from None
        except OSError as error:
            raise refused_write(error, out) from error
        # In a URL, SQLAlchemy 2.0 ends a path at a question mark, and has no way to quote one.
        engine = {"creator": functools.partial(sqlite3.connect, out.absolute() / DATABASE)}
        try:
            storage = optuna.storages.RDBStorage(f"sqlite:///{DATABASE}", engine)
        except sqlalchemy.exc.DatabaseError as error:
            raise UsageError(f"{out / DATABASE} is damaged: {error.orig}.") from error
        stack.callback(storage.engine.dispose)
        optuna.create_study(
            storage=storage, study_name=STUDY_NAME, direction="maximize", load_if_exists=True
        )
        yield storage
