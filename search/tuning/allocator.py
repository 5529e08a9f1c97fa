"""Which configuration runs next."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from search.config.space import Space
from search.storage.trial import Trial
from search.tuning.leaderboard import Leaderboard
from search.tuning.sampler import Sampler

# Each place down the leaderboard leaves a model this much of the share of the one above.
_NEXT_SHARE = 0.5
# So many of the leading models run all their presets before the time is shared out.
_CONTENDERS = 2
# A model's share halves after so many trials without a gain, for each parameter searched.
_STALE_TRIALS = 3


class Allocator:
    """A model's default, its presets, the best of them widened, then TPE's draws.

    Several models share the budget by rank.
    """

    def __init__(
        self, spaces: Mapping[str, Space], seed: int, leaderboard: Leaderboard, timed: bool
    ) -> None:
        self.spaces, self.leaderboard, self.timed = spaces, leaderboard, timed
        self._samplers = {model: Sampler(space, seed) for model, space in spaces.items()}
        self._untried = {model: list(space.first_points) for model, space in spaces.items()}
        # Of a space that is a grid, all points not yet tried.
        self._left = {model: list(space.grid or ()) for model, space in spaces.items()}
        self._wider = {
            model: [
                one
                for one in map(space.widened, space.first_points[1:])
                if one not in space.first_points
            ]
            for model, space in spaces.items()
        }
        self._begun: Counter[str] = Counter()
        self._stale: Counter[str] = Counter()
        self._seconds: defaultdict[str, list[float]] = defaultdict(list)

    def open_models(self) -> list[str]:
        """Those that have a configuration left to try."""
        return [
            model for model, space in self.spaces.items() if not space.grid or self._left[model]
        ]

    def next(self, number: int, running: Collection[Trial]) -> Trial:
        model = self._next_model(running)
        default, left = self.spaces[model].first_points[0], self._left[model]
        if default in self._untried[model] and (left == [default] or self._wants_default(model)):
            origin, params = "default", default
        elif presets := self._presets_left(model):
            origin, params = "start", presets[0]
        elif wider := self._wider_preset(model):
            origin, params = "drawn", wider
        else:
            origin, params = "drawn", self._samplers[model].draw(number)
            if left and (params not in left or params == default):
                params = next(point for point in left if point != default)
        trial = Trial(number=number, model=model, params=params, origin=origin)
        self.note(trial)
        return trial

    def note(self, trial: Trial) -> None:
        """Take note of a trial that has begun, in this command or an earlier one."""
        if trial.model in self.spaces:
            self._begun[trial.model] += 1
            # An earlier release's trial lacks the parameters that have been added since.
            point = self.spaces[trial.model].point(trial.params)
            for lists in self._untried, self._left, self._wider:
                lists[trial.model] = [one for one in lists[trial.model] if one != point]

    def learn(self, trial: Trial) -> None:
        """Take in a finished trial, after the leaderboard has."""
        model = trial.model
        if model not in self.spaces:
            return
        self._seconds[model].append(trial.seconds)
        gained = self.leaderboard.leaders.get(model) is trial
        self._stale[model] = 0 if gained else self._stale[model] + 1
        # The score of a default that had only its allowance says little of its values.
        if not (trial.origin == "default" and trial.cut_short):
            self._samplers[model].learn(trial)

    def _presets_left(self, model: str) -> list[dict[str, Any]]:
        return [one for one in self._untried[model] if one != self.spaces[model].first_points[0]]

    def _wider_preset(self, model: str) -> dict[str, Any] | None:
        """Presets are narrow, to be quick. On large data the one that leads gains by width."""
        if (leader := self.leaderboard.leaders.get(model)) is None:
            return None
        wider = self.spaces[model].widened(leader.params)
        return wider if wider in self._wider[model] else None

    def _wants_default(self, model: str) -> bool:
        """The verdict needs the winning model's default alone, and defaults are slow."""
        leader = self.leaderboard.leader
        if len(self.spaces) == 1 or len(self.spaces[model].first_points) == 1:
            return True
        return leader is not None and leader.model == model

    def _next_model(self, running: Collection[Trial]) -> str:
        models = self.open_models()
        for model in models:
            if not self._begun[model]:
                return model
        for model in models:
            if self.spaces[model].first_points[0] in self._untried[model] and self._wants_default(
                model
            ):
                return model
        leaders = self.leaderboard.leaders
        ranked = sorted(leaders, key=lambda model: leaders[model].rank)
        for model in ranked[:_CONTENDERS]:
            if model in models and (self._presets_left(model) or self._wider_preset(model)):
                return model

        def claim(model: str) -> tuple[bool, float]:
            place = ranked.index(model) if model in ranked else len(ranked)
            patience = _STALE_TRIALS * max(1, len(self.spaces[model].varied))
            share = _NEXT_SHARE**place / (1 + (self._stale[model] / patience) ** 2)
            # A model whose first trial still runs has an unknown rank and cost.
            return not self._seconds[model], self._used(model, running) / share

        return min(models, key=claim)

    def _used(self, model: str, running: Collection[Trial]) -> float:
        """What the model will have had, with one more trial."""
        if not self.timed:
            return self._begun[model] + 1
        seconds = self._seconds[model]
        usual = sum(seconds) / max(1, len(seconds))
        under_way = (max(usual, trial.seconds) for trial in running if trial.model == model)
        return sum(seconds) + sum(under_way) + usual
