"""How much searching `--trials` and `--time` allow."""

import math
import time
from dataclasses import dataclass

# Stopping Ray, writing the export and leaving Python.
_EXIT_SECONDS = 2.5
# Timings drift, and the test part has more to hide and may have more users than validation.
_MARGIN = 1.15


@dataclass(frozen=True, kw_only=True)
class Budget:
    trials: float = math.inf
    seconds: float = math.inf
    # When the search would have begun, had all commands on this folder run back to back.
    start: float
    # Steps of the refit for each step of the winning trial; 0 without one.
    refit_ratio: float = 0.0

    @property
    def spent(self) -> float:
        return time.time() - self.start

    def deadline(self, train_seconds: float = 0.0, closing_seconds: float = 0.0) -> float:
        """When to stop searching if the winner costs this much to train, and to test and export."""
        closing = self.refit_ratio * train_seconds + closing_seconds
        return self.start + self.seconds - _EXIT_SECONDS - _MARGIN * closing
