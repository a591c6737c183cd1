"""Ties a process to the one that holds the other end of its standard input."""

import fcntl
import os
import select

_STDIN = 0


def signal_at_end_of_input(number: int) -> None:
    """The kernel sends it, since no thread runs while a stuck call holds the interpreter lock."""
    fcntl.fcntl(_STDIN, fcntl.F_SETSIG, number)
    fcntl.fcntl(_STDIN, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(_STDIN, fcntl.F_SETFL, fcntl.fcntl(_STDIN, fcntl.F_GETFL) | os.O_ASYNC)
    if select.select([_STDIN], [], [], 0)[0]:  # It has ended already.
        os.kill(os.getpid(), number)
