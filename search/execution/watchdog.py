"""A user's model may hang or call `sys.exit`. Neither may take the search with it."""

import math
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from search.config.budget import Budget
from trainables.data.dataset import TrainingData
from trainables.errors import HungError, reason_for
from trainables.model import Learner
from trainables.models import find_model
from trainables.training.trainer import Recipe

# One step or validation may take this share of the search's time, within these limits.
_SHARE, _LEAST_SECONDS, _MOST_SECONDS = 0.25, 10.0, 300.0


def slow_seconds(data: TrainingData) -> float:
    """More than building, stepping or validating any sound model takes on data of this size."""
    nodes = int(data.train.max(initial=0))
    return 1e-5 * len(data.train) + 1e-8 * nodes**2


def patience_for(recipe: Recipe, data: TrainingData, budget: Budget) -> float:
    """How long a call may take. A model that does not learn in steps may need any time."""
    if recipe.code is None or not issubclass(find_model(recipe.model, recipe.code), Learner):
        return math.inf
    return min(max(_LEAST_SECONDS, _SHARE * budget.seconds), _MOST_SECONDS) + slow_seconds(data)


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
