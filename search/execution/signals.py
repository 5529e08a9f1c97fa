"""Ctrl-C and SIGTERM set a flag, so that a search can end in good order."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def catching_signals() -> Iterator[threading.Event]:
    interrupted = threading.Event()
    # Only the main thread gets signals, or may ask for them.
    main = threading.current_thread() is threading.main_thread()
    kinds = (signal.SIGINT, signal.SIGTERM) if main else ()
    before = [signal.signal(kind, lambda *_: interrupted.set()) for kind in kinds]
    try:
        yield interrupted
    finally:
        for kind, handler in zip(kinds, before, strict=True):
            signal.signal(kind, handler)
