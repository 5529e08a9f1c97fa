"""New configurations of one model: Optuna's TPE, moving a few parameters of a leading one."""

import math
import random
from collections.abc import Callable, Collection, Mapping
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from search.config.space import Space, distribution
from search.storage.trial import Trial
from trainables.params import Choice, Domain, Range

# A search of minutes has tens of trials, so TPE cannot wait for Optuna's usual ten.
_RANDOM_TRIALS = 4
# TPE's cost grows with its history, so it remembers only this many best, and as many latest.
_REMEMBERED = 100
# How many parameters a draw moves, each entry as likely as another. None is all, to anywhere.
_MOVES = (1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, None)
# A number moves by at most this share of its range.
_REACH = 0.3
_ATTEMPTS = 8


class Sampler:
    def __init__(self, space: Space, seed: int, mark: Callable[[int | None], float]) -> None:
        """`mark` gives the best score at a level. Runs count by how near to it they came."""
        self.space, self.seed, self._mark = space, seed, mark
        self._history: list[Trial] = []
        self._tried: set[str] = set()
        self._study: optuna.Study | None = None

    def draw(
        self,
        number: int,
        near: Mapping[str, Any] | None,
        held: Collection[str] = (),
        *,
        bold: bool = True,
    ) -> dict[str, Any]:
        """`held` parameters keep their values in `near`. Only a `bold` draw may move them all."""
        # Seeded for each trial, so that a search that was resumed draws as one that was not.
        seed = (self.seed * 1_000_003 + number) % 2**32
        rng, space, study = random.Random(seed), self.space, self._learnt()
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, multivariate=False, constant_liar=False, seed=seed
        )
        start = space.base | dict(near or {})
        start |= {name: domain.nearest(start[name]) for name, domain in space.domains.items()}
        free = [name for name in space.varied if name not in (*held, *space.in_scorer)]
        # A choice that others depend on, such as the loss, does no good if it moves without them.
        governing = (only.name for only in space.conditions.values())
        switches = {name for name in governing if isinstance(space.domains.get(name), Choice)}
        for attempt in range(1, _ATTEMPTS + 1):
            moves = (
                rng.choice(_MOVES if bold else _MOVES[:-1])
                if near and attempt < _ATTEMPTS
                else None
            )
            names = free if free and attempt < _ATTEMPTS else list(space.varied)
            if moves:
                acting = [name for name in names if name in space.point(start)]
                acting = [name for name in acting if name not in switches] or acting
                names = rng.sample(acting, min(moves, len(acting)))
            asked = study.ask()
            values = dict(start)
            for name in filter(names.__contains__, space.searched):
                domain = space.domains[name]
                if name in space.point(values):
                    values[name] = _suggest(asked, name, _near(domain, start[name], moves))
            study.tell(asked, state=TrialState.FAIL)
            if space.name_of(point := space.point(values)) not in self._tried:
                break
        return point

    def note(self, trial: Trial) -> None:
        self._tried.add(self.space.name_of(trial.params))

    def learn(self, trial: Trial) -> None:
        """A pruned trial counts with the score that it reached, and a failed one as the worst."""
        # TPE cannot hold a point outside the ranges, which a published default may be.
        if not self.space.contains(trial.params):
            return
        self._history.append(trial)
        if len(self._history) >= 3 * _REMEMBERED:
            older, latest = self._history[:-_REMEMBERED], self._history[-_REMEMBERED:]
            self._history = sorted(older, key=self._standing)[-_REMEMBERED:] + latest
            self._study = None
        elif trial.level_score == self._mark(trial.level):  # every standing at its level changes
            self._study = None
        elif self._study:
            self._study.add_trial(scored(trial.params, self.space, self._standing(trial)))

    def __len__(self) -> int:
        return len(self._history)

    def _standing(self, trial: Trial) -> float:
        return -1.0 if trial.level_score is None else trial.level_score - self._mark(trial.level)

    def _learnt(self) -> optuna.Study:
        if not self._study:
            self._study = optuna.create_study(direction="maximize")
            self._study.add_trials(
                scored(trial.params, self.space, self._standing(trial)) for trial in self._history
            )
        return self._study


def scored(params: Mapping[str, Any], space: Space, score: float) -> FrozenTrial:
    inside = space.inside(params)
    distributions = {name: distribution(space.domains[name]) for name in inside}
    return optuna.trial.create_trial(params=inside, distributions=distributions, value=score)


def _near(domain: Domain, value: Any, moves: int | None) -> Domain:
    if isinstance(domain, Choice) or not moves:
        return domain
    if domain.log:
        factor = (domain.high / domain.low) ** _REACH
        low, high = value / factor, value * factor
    else:
        reach = _REACH * (domain.high - domain.low)
        low, high = value - reach, value + reach
    if isinstance(domain.low, int):
        low, high = math.floor(low), math.ceil(high)
    return Range(max(low, domain.low), min(high, domain.high), domain.log)


def _suggest(asked: optuna.Trial, name: str, domain: Domain) -> Any:
    if isinstance(domain, Choice):
        return asked.suggest_categorical(name, domain.values)
    if isinstance(domain.low, int) and isinstance(domain.high, int):
        return asked.suggest_int(name, domain.low, domain.high, log=domain.log)
    return asked.suggest_float(name, domain.low, domain.high, log=domain.log)
