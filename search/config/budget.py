"""How much searching `--trials` and `--time` allow."""

import math
import time
from dataclasses import dataclass

# Stopping Ray, writing the export and the report, and leaving Python.
_EXIT_SECONDS = 2.5
# Timings drift, and the test part has more to hide and may have more users than validation.
MARGIN = 1.15


@dataclass(frozen=True, kw_only=True)
class Budget:
    trials: float = math.inf
    seconds: float = math.inf
    # When the search would have begun, had all commands on this folder run back to back.
    start: float
    # Steps of the refit for each step of the winning trial; 0 without one.
    refit_ratio: float = 0.0
    # The same for the training on every row; 0 where the test part is not given back.
    give_back_ratio: float = 0.0
    checkpoint_every: float = 60.0

    @property
    def timed(self) -> bool:
        """If not, no decision depends on the clock, so that a seed fixes every trial."""
        return math.isfinite(self.seconds)

    @property
    def spent(self) -> float:
        return time.time() - self.start

    @property
    def end(self) -> float:
        """When all training and scoring must be over."""
        return self.start + self.seconds - _EXIT_SECONDS

    def final_seconds(self, train_seconds: float, closing_seconds: float) -> float:
        """What it takes to refit and test a model that costs this much."""
        return self.refit_ratio * train_seconds + closing_seconds

    def export_seconds(self, train_seconds: float, closing_seconds: float) -> float:
        """The least that it needs if it wins: that, and folding the held-out rows in."""
        folding = closing_seconds * bool(self.give_back_ratio)
        return self.final_seconds(train_seconds, closing_seconds) + folding
