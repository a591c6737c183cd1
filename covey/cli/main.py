"""Parses the command line, and turns failures into exit statuses."""

import argparse
import errno
import importlib.metadata
import os
import select
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from covey.cli import check, evaluate, export, listing, play, report, sweep, tournament, train, tune
from covey.console import as_argument, discard, say
from covey.environments.credentials import hidden_text
from covey.errors import (
    NodeError,
    NonFiniteError,
    UsageError,
    WriteError,
    refusing_exit,
    unknown_name,
)
from covey.nodes.failures import out_of_memory
from covey.nodes.interrupts import Interrupted
from covey.sweeps.scheduler import SweepStopped

_STDOUT = 1
_SECONDS_TO_EXIT = 5.0
_DISK_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_COMMANDS = {
    "check": (check.add_arguments, check.check),
    "train": (train.add_train_arguments, train.train),
    "resume": (train.add_resume_arguments, train.resume),
    "evaluate": (evaluate.add_arguments, evaluate.evaluate),
    "tournament": (tournament.add_arguments, tournament.tournament),
    "play": (play.add_arguments, play.play),
    "tune": (tune.add_arguments, tune.tune),
    "sweep": (sweep.add_arguments, sweep.sweep),
    "report": (report.add_arguments, report.report),
    "export": (export.add_arguments, export.export),
    "list": (listing.add_arguments, listing.show),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def run() -> NoReturn:
    """The program: `main`, and an exit that a thread of a stuck environment cannot hold up."""
    status = main()
    if status > 128:
        timer = threading.Timer(_SECONDS_TO_EXIT, os._exit, [status])
        timer.daemon = True
        timer.start()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 when done, 2 for bad input, 1 for a failure, and 128 + a stopping signal."""
    try:
        try:
            _dispatch(sys.argv[1:] if arguments is None else arguments)
        finally:
            print(end="", flush=True)  # Also after `--help`, which exits.
    except BaseException as error:
        if isinstance(error, BrokenPipeError) and _output_is_unread():
            discard(_STDOUT)
            return 128 + signal.SIGPIPE
        if (explained := _explained(error)) is None:
            raise
        say(f"covey: {hidden_text(explained[0])}\n")
        return explained[1]
    return 0


def _explained(error: BaseException) -> tuple[str, int] | None:
    """Returns the message and the status, unless it takes a traceback."""
    match error:
        case UsageError():
            return str(error), 2
        case NonFiniteError():
            return f"{error}\nThe last checkpoint and snapshots are as they were.", 1
        case NodeError():
            return str(error), 1
        case WriteError():
            remedy = "Make room" if error.errno in _DISK_FULL else "Mend that"
            return f"{error}\nThe last checkpoint is whole. {remedy}, then `covey resume`.", 1
        case Interrupted():
            command = f"covey resume {as_argument(error.directory)}"
            return f"{error}. Go on with:\n  {command}", 128 + error.signal_number
        case SweepStopped():
            return "stopped. The same command goes on from here.", 128 + error.signal_number
        case KeyboardInterrupt():
            return "stopped.", 128 + signal.SIGINT
    return (shortage, 1) if (shortage := out_of_memory(error)) else None


def _dispatch(arguments: Sequence[str]) -> None:
    parser = _Parser(prog="covey", description="Multi-agent reinforcement learning.")
    parser.add_argument("--version", action="store_true", help="print Covey's version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (add_arguments, command) in _COMMANDS.items():
        summary = command.__doc__
        add_arguments(
            commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        )
    if arguments and not arguments[0].startswith("-") and arguments[0] not in _COMMANDS:
        raise unknown_name("command", arguments[0], _COMMANDS)
    options = parser.parse_args(arguments, argparse.Namespace(typed=arguments))
    if options.version:
        print(importlib.metadata.version("covey"))
    elif options.command:
        with refusing_exit():
            _COMMANDS[options.command][1](options)
    else:
        parser.print_help()


def _output_is_unread() -> bool:
    """As after `| head`. Any other broken pipe, such as a worker's, is a fault."""
    poller = select.poll()
    poller.register(_STDOUT, select.POLLERR)
    return bool(poller.poll(0))
