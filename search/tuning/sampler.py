"""Optuna's TPE over one model's space."""

from collections.abc import Mapping
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from search.config.space import Space, distribution
from search.storage.trial import Trial
from trainables.params import Choice, Domain

# A search of minutes has tens of trials, so TPE cannot wait for Optuna's usual ten.
_RANDOM_TRIALS = 4
# TPE's cost grows with its history, so it remembers only this many best, and as many latest.
_REMEMBERED = 100


class Sampler:
    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.seed = space, seed
        self._history: list[FrozenTrial] = []
        self._forget()

    def draw(self, number: int) -> dict[str, Any]:
        # Seeded for each trial, so that a search that was resumed draws as one that was not.
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=(self.seed * 1_000_003 + number) % 2**32
        )
        # Left open while it runs, it steers the next draws elsewhere.
        asked = self._open[number] = self._study.ask()
        for name, domain in self.space.searched.items():
            if name not in self.space.conditions or name in self.space.point(asked.params):
                _suggest(asked, name, domain)
        return self.space.point(asked.params)

    def learn(self, trial: Trial) -> None:
        """A pruned trial counts with the score that it reached, and a failed one as the worst."""
        if asked := self._open.pop(trial.number, None):
            self._study.tell(asked, state=TrialState.FAIL)
        # TPE cannot hold a point outside the ranges, which a published default may be.
        if not self.space.contains(trial.params):
            return
        score = -1.0 if trial.score is None else trial.score
        self._history.append(scored(trial.params, self.space, score))
        self._study.add_trial(self._history[-1])
        if len(self._history) >= 3 * _REMEMBERED:
            self._forget()

    def _forget(self) -> None:
        older, latest = self._history[:-_REMEMBERED], self._history[-_REMEMBERED:]
        self._history = sorted(older, key=lambda one: one.values)[-_REMEMBERED:] + latest
        self._study = optuna.create_study(direction="maximize")
        self._study.add_trials(self._history)
        self._open: dict[int, optuna.Trial] = {}


def scored(params: Mapping[str, Any], space: Space, score: float) -> FrozenTrial:
    inside = space.inside(params)
    distributions = {name: distribution(space.domains[name]) for name in inside}
    return optuna.trial.create_trial(params=inside, distributions=distributions, value=score)


def _suggest(asked: optuna.Trial, name: str, domain: Domain) -> None:
    if isinstance(domain, Choice):
        asked.suggest_categorical(name, domain.values)
    elif isinstance(domain.low, int) and isinstance(domain.high, int):
        asked.suggest_int(name, domain.low, domain.high, log=domain.log)
    else:
        asked.suggest_float(name, domain.low, domain.high, log=domain.log)
