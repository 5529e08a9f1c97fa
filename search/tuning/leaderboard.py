"""Who leads, kept up to date trial by trial."""

import math
from collections.abc import Iterable

from search.config.policy import FINALISTS
from search.storage.trial import Trial


class Leaderboard:
    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self.finished: list[Trial] = []
        # For each configuration, by the number of its first run: the run that stands for it.
        self.configurations: dict[int, Trial] = {}
        self._first_runs: dict[int | None, int] = {}
        self.counts = {"complete": 0, "pruned": 0, "failed": 0}
        # The best complete trials, best first.
        self.finalists: list[Trial] = []
        # By model.
        self.leaders: dict[str, Trial] = {}
        self.defaults: dict[str, Trial] = {}
        for trial in trials:
            self.add(trial)

    @property
    def leader(self) -> Trial | None:
        return self.finalists[0] if self.finalists else None

    @property
    def kept(self) -> set[str]:
        """The trials whose weights may yet be needed."""
        trials = *self.finalists, *self.leaders.values(), *self.defaults.values()
        return {trial.name for trial in trials}

    def including(self, trial: Trial) -> "Leaderboard":
        """The top of the leaderboard, were this running trial to end now."""
        top = Leaderboard()
        top.finalists, top.leaders = self.finalists, dict(self.leaders)
        top.defaults, top._first_runs = dict(self.defaults), self._first_runs
        top._place(trial)
        return top

    def score_to_keep(self, trial: Trial) -> float:
        """Below this, a trial's weights would not be kept."""
        own = self.leaders.get(trial.model)
        if trial.origin == "default" or own is None or len(self.finalists) < FINALISTS:
            return -math.inf
        return min(own.result.score, self.finalists[-1].result.score)

    def first_run(self, trial: Trial) -> int:
        return self._first_runs.get(trial.continues, trial.number)

    def add(self, trial: Trial) -> None:
        """A configuration's latest run stands for it, unless that fell short of a complete one."""
        self.finished.append(trial)
        earlier = self.configurations.get(first := self.first_run(trial))
        if not trial.outdated:
            self._first_runs[trial.number] = first
        scored = trial.score is not None and earlier and earlier.state != "complete"
        if not earlier or scored or trial.beats(earlier):
            self.configurations[first] = trial
            self.counts[trial.state] += 1
            if earlier:
                self.counts[earlier.state] -= 1
        if trial.score is not None and not (trial.outdated or trial.is_sampled):
            self._place(trial)

    def _place(self, trial: Trial) -> None:
        if trial.origin == "default":
            self.defaults[trial.model] = trial
        if trial.state != "pruned":
            ranked = sorted([*self.finalists, trial], key=lambda r: r.rank)
            # A configuration takes one place, however often it ran.
            twins = [
                r
                for r in ranked
                if self.first_run(r) == self.first_run(trial)
                or (r.model, r.params) == (trial.model, trial.params)
            ]
            self.finalists = [r for r in ranked if r not in twins[1:]][:FINALISTS]
            if trial.beats(self.leaders.get(trial.model)):
                self.leaders[trial.model] = trial
