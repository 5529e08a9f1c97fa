"""Optuna's TPE over one model's space."""

from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from search.record import Record
from search.space import Space
from trainables.params import Choice, Domain

# A search of minutes has tens of trials, so TPE cannot wait for Optuna's usual ten.
_RANDOM_TRIALS = 4
# TPE's cost grows with its history, so it remembers only this many best, and as many latest.
_REMEMBERED = 100


class Sampler:
    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.seed = space, seed
        self.distributions = {name: distribution(one) for name, one in space.domains.items()}
        self._history: list[FrozenTrial] = []
        self._forget()

    def draw(self, number: int) -> dict[str, Any]:
        # Seeded for each trial, so that a search that was resumed draws as one that was not.
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=(self.seed * 1_000_003 + number) % 2**32
        )
        # Left open while it runs, it steers the next draws elsewhere.
        trial = self._open[number] = self._study.ask(self.distributions)
        return self.space.starts[0] | trial.params

    def learn(self, record: Record) -> None:
        """A pruned trial counts with the score that it reached, and a failed one as the worst."""
        if trial := self._open.pop(record.number, None):
            self._study.tell(trial, state=TrialState.FAIL)
        score = -1.0 if record.score is None else record.score
        self._history.append(scored(self.space.inside(record.params), self.distributions, score))
        self._study.add_trial(self._history[-1])
        if len(self._history) >= 3 * _REMEMBERED:
            self._forget()

    def _forget(self) -> None:
        older, latest = self._history[:-_REMEMBERED], self._history[-_REMEMBERED:]
        self._history = sorted(older, key=lambda trial: trial.values)[-_REMEMBERED:] + latest
        self._study = optuna.create_study(direction="maximize")
        self._study.add_trials(self._history)
        self._open: dict[int, optuna.Trial] = {}


def scored(
    params: Mapping[str, Any], distributions: Mapping[str, BaseDistribution], score: float
) -> FrozenTrial:
    return optuna.trial.create_trial(
        params=dict(params), distributions=dict(distributions), value=score
    )


def distribution(domain: Domain) -> BaseDistribution:
    if isinstance(domain, Choice):
        return CategoricalDistribution(domain.values)
    if isinstance(domain.low, int) and isinstance(domain.high, int):
        return IntDistribution(domain.low, domain.high, log=domain.log)
    return FloatDistribution(domain.low, domain.high, log=domain.log)
