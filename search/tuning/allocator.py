"""Which new configuration runs next."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from search.config.policy import GROWTH
from search.config.space import WIDTH, Space
from search.storage.trial import Trial
from search.tuning.leaderboard import Leaderboard
from search.tuning.levels import Levels
from search.tuning.sampler import Sampler

# A model's share halves after so many trials without a gain, for each parameter searched.
_STALE_TRIALS = 3
# A model without presets draws from its whole space until so many trials have scores.
_SCATTERED_TRIALS = 6
# A short run of a good model reaches about this share of a finished one's score.
_WITHIN_REACH = 0.75


class Allocator:
    """A model's default and its presets, then draws near its leaders.

    Several models share the budget by rank.
    """

    def __init__(
        self,
        spaces: Mapping[str, Space],
        learners: Collection[str],
        seed: int,
        leaderboard: Leaderboard,
        levels: Levels,
    ) -> None:
        self.spaces, self.learners, self.seed = spaces, learners, seed
        self.leaderboard, self.levels = leaderboard, levels
        self._samplers = {
            model: Sampler(space, seed, partial(levels.mark, model))
            for model, space in spaces.items()
        }
        self._untried = {model: list(space.first_points) for model, space in spaces.items()}
        # Of a space that is a grid, all points not yet tried.
        self._left = {model: list(space.grid or ()) for model, space in spaces.items()}
        self._begun: Counter[str] = Counter()
        self._stale: Counter[str] = Counter()
        self._seconds: defaultdict[str, list[float]] = defaultdict(list)

    def open_models(self) -> list[str]:
        """Those that have a configuration left to try."""
        return [
            model for model, space in self.spaces.items() if not space.grid or self._left[model]
        ]

    def next(
        self,
        number: int,
        running: Collection[Trial],
        level: int | None = None,
        *,
        seconds: float = 0.0,
        default_due: bool = True,
        screening: bool = False,
        bold: bool = True,
    ) -> Trial:
        """For a run at this level of a timed search. While `screening`, width is the level's.

        A learner would train for `seconds`. Unless it is `bold`, a draw stays near a leader.
        """
        model = self._next_model(running, None if level is None else seconds, default_due)
        default, left = self.spaces[model].first_points[0], self._left[model]
        presets = [one for one in self._untried[model] if one != default]
        due = default_due and self._wants_default(model)
        if (earlier := self.spaces[model].earlier_winner) and earlier in self._untried[model]:
            origin, params = "default" if earlier == default else "start", earlier
        elif default in self._untried[model] and (
            due or left == [default] or self._is_plain(model)
        ):
            origin, params = "default", default
        elif presets:
            origin, params = "start", presets[0]
        else:
            near = self._parent(model, number, level)
            params = self._samplers[model].draw(number, near, [WIDTH] * screening, bold=bold)
            if left and (params not in left or params == default):
                params = next(point for point in left if point != default)
            origin = "drawn"
        return Trial(number=number, model=model, params=params, origin=origin)

    def note(self, trial: Trial) -> None:
        """Take note of a trial that has begun, in this command or an earlier one."""
        if (model := trial.model) not in self.spaces:
            return
        space = self.spaces[model]
        self._samplers[model].note(trial)
        self._begun[model] += trial.continues is None or not self._begun[model]
        # A preset stays the same one at any width.
        name_of = partial(space.name_of, without=[WIDTH] * (trial.origin == "start"))
        if space.grid:
            name_of = partial(space.name_of)
        for lists in self._untried, self._left:
            lists[model] = [one for one in lists[model] if name_of(one) != name_of(trial.params)]

    def learn(self, trial: Trial) -> None:
        """Take in a finished trial, after the leaderboard and the levels have."""
        model = trial.model
        if model not in self.spaces:
            return
        if trial.continues is None or not self._seconds[model]:
            self._seconds[model].append(trial.seconds)
        gained = self.leaderboard.leaders.get(model) is trial
        self._stale[model] = 0 if gained else self._stale[model] + 1
        # The score of a default that had only its allowance says little of its values.
        if not (trial.origin == "default" and trial.cut_short):
            self._samplers[model].learn(trial)

    def _is_plain(self, model: str) -> bool:
        """It has no presets, and so nothing better to begin with than its default."""
        return len(self.spaces[model].first_points) == 1

    def _parent(self, model: str, number: int, level: int | None) -> dict[str, Any] | None:
        """The model's best run of all, or its best at this level."""
        if self._is_plain(model) and len(self._samplers[model]) < _SCATTERED_TRIALS:
            return None
        leaders = self.leaderboard.leaders.get(model), self.levels.best(model, level)
        runs = [run for run in leaders if run]
        return random.Random(f"{self.seed} {number}").choice(runs).params if runs else None

    def _wants_default(self, model: str) -> bool:
        """The verdict needs the winning model's default alone, and defaults are slow."""
        leader = self.leaderboard.leader
        return len(self.spaces) == 1 or (leader is not None and leader.model == model)

    def _next_model(self, running: Collection[Trial], seconds: float | None, defaults: bool) -> str:
        """With no `seconds` for a run, models share out trials instead of time."""
        models = self.open_models()
        for model in sorted(models, key=lambda model: not self.spaces[model].earlier_winner):
            if not self._begun[model]:
                return model
        for model in models:
            untried = self.spaces[model].first_points[0] in self._untried[model]
            if defaults and untried and self._wants_default(model):
                return model
        leaders = self.leaderboard.leaders
        ranked = sorted(leaders, key=lambda model: leaders[model].rank)

        def claim(model: str) -> tuple[bool, float]:
            # A learner's cheap runs are no match for a finished filter, so each kind has its ranks.
            alike = [one for one in ranked if (one in self.learners) == (model in self.learners)]
            place = alike.index(model) if model in alike else len(alike)
            patience = _STALE_TRIALS * max(1, len(self.spaces[model].varied))
            share = GROWTH**-place / (1 + (self._stale[model] / patience) ** 2)
            share *= self._nearness(model)
            used = self._begun[model] + 1.0
            if seconds is not None:
                used = self._used(model, running, seconds * (model in self.learners))
            # A model whose first trial still runs has an unknown rank and cost.
            return not self._seconds[model], used / share

        return min(models, key=claim)

    def _nearness(self, model: str) -> float:
        """1, or less for a model far behind the leader, which loses up to three places."""
        own, best = self.leaderboard.leaders.get(model), self.leaderboard.leader
        if not (own and best) or own.result.score >= _WITHIN_REACH * best.result.score:
            return 1.0
        return max(own.result.score / (_WITHIN_REACH * best.result.score), 1 / GROWTH) ** 3

    def _used(self, model: str, running: Collection[Trial], least: float) -> float:
        """The seconds that its new configurations will have had, with one of at `least` so many."""
        seconds = self._seconds[model]
        usual = sum(seconds) / max(1, len(seconds))
        under_way = (max(usual, trial.seconds) for trial in running if trial.model == model)
        return sum(seconds) + sum(under_way) + max(usual, least)
