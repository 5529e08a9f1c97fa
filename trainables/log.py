"""Progress goes to the `graphtune` logger, and only results to standard output."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

log = logging.getLogger("graphtune")


@contextmanager
def showing_progress() -> Iterator[None]:
    """Print progress to standard error, unless the program's own logging already takes it."""
    with ExitStack() as undo:
        if not (log.hasHandlers() and log.isEnabledFor(logging.INFO)):
            if not log.level:
                log.setLevel(logging.INFO)
                undo.callback(log.setLevel, logging.NOTSET)
            if not log.handlers:
                log.addHandler(handler := _StandardError())
                undo.callback(log.removeHandler, handler)
                undo.callback(setattr, log, "propagate", log.propagate)
                log.propagate = False
        yield


def is_on_terminal() -> bool:
    printed = any(isinstance(handler, _StandardError) for handler in log.handlers)
    return printed and log.isEnabledFor(logging.INFO) and sys.stderr.isatty()


def discard(stream: TextIO) -> None:
    """For a stream whose reader has gone."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _StandardError(logging.Handler):
    """Looks up `sys.stderr` for each line, since the status line replaces it for a while."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except BrokenPipeError:  # Ctrl-C ends a `tee` too, and the export is still to be written
            discard(sys.stderr)
