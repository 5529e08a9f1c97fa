"""The finished runs of each level, and which of them deserve the next."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Iterator

from search.config.policy import GROWTH
from search.storage.trial import Trial
from search.tuning.plan import promise


class Levels:
    """Runs of one level had the same time and the same users, so their scores compare."""

    def __init__(self) -> None:
        # By level, and by whether they are presets: the most promising first.
        self._runs: defaultdict[tuple[int, bool], list[Trial]] = defaultdict(list)
        self._best: dict[tuple[str, int | None], Trial] = {}

    def add(self, run: Trial) -> None:
        if run.level_score is None:
            return
        if run.level_score > self.mark(run.model, run.level):
            self._best[run.model, run.level] = run
        if run.level is not None:
            insort(self._runs[run.level, run.origin == "start"], run, key=lambda r: -promise(r))

    def best(self, model: str, level: int | None) -> Trial | None:
        return self._best.get((model, level))

    def mark(self, model: str, level: int | None) -> float:
        best = self.best(model, level)
        return -math.inf if best is None or best.level_score is None else best.level_score

    def below(self, level: int) -> int | None:
        """The nearest lower level that has any run."""
        return max((n for (n, _), runs in self._runs.items() if runs and n < level), default=None)

    def deserving(self, level: int, *, everyone: bool = False) -> Iterator[Trial]:
        """The best third of the draws and the better half of the presets, by turns.

        Presets are ranked apart, since draws crowd around whichever starts the fastest.
        """
        pools = (self._pool(level, presets, everyone) for presets in (False, True))
        places = [(place, -promise(run), run) for pool in pools for place, run in enumerate(pool)]
        return (run for *_, run in sorted(places, key=lambda one: one[:2]))

    def least_deserving(self, run: Trial) -> float:
        """Below this score a run would not be promoted, as things stand."""
        pool = [] if run.level is None else self._pool(run.level, run.origin == "start", False)
        return min((one.level_score or 0 for one in pool[1:]), default=-math.inf)

    def _pool(self, level: int, presets: bool, everyone: bool) -> list[Trial]:
        runs = self._runs[level, presets]
        return runs if everyone else runs[: math.ceil(len(runs) / (2 if presets else GROWTH))]
