"""A user's model may hang or call `sys.exit`. Neither may take the search with it."""

import math
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from trainables.errors import HungError, reason_for


@contextmanager
def watched(seconds: float) -> Iterator[None]:
    """Raises `HungError` inside Python code that runs for longer."""
    main = threading.current_thread() is threading.main_thread()
    if math.isinf(seconds) or not (main and hasattr(signal, "setitimer")):
        yield
        return

    def give_up(_: int, frame: FrameType | None) -> None:
        where = f" in {frame.f_code.co_name}, line {frame.f_lineno}" if frame else ""
        raise HungError(f"it hung{where}: no step ended in {seconds:.0f} s")

    before = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def failure_of(error: Exception | SystemExit) -> str:
    """Why a model's work failed. Ray ends its workers by `SystemExit` too, and that passes."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if isinstance(error, SystemExit) and frame.f_globals.get("__name__", "").startswith("ray."):
        raise error
    return reason_for(error)
