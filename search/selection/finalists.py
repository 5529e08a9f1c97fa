"""The finalists are rerun, the winner is chosen on validation, and only then is test scored."""

import math
from collections.abc import Callable, Iterable
from functools import partial, reduce
from statistics import fmean

import safetensors

from search.config.policy import MARGIN
from search.config.search_config import SearchConfig
from search.execution.executor import Executor, Failure, Job
from search.selection import tasks
from search.selection.baselines import Baselines
from search.selection.cost import CostModel
from search.selection.final_test import FinalTest
from search.selection.grid import score_points, untested
from search.selection.outcome import Candidate, Selection
from search.storage.store import Store
from search.storage.trial import Trial
from search.tuning.result import TuningResult
from trainables.errors import SearchError
from trainables.log import log
from trainables.training.fold_in import FOLDING_LOSS

Stop = Callable[[], bool]


class Selector:
    """Turns a `TuningResult` into a `Selection`."""

    def __init__(
        self,
        config: SearchConfig,
        tuned: TuningResult,
        baselines: Baselines,
        store: Store,
        costs: CostModel,
        interrupted: Stop,
    ) -> None:
        self.config, self.store, self.costs = config, store, costs
        self.baselines = baselines.with_trials(tuned.leaderboard)
        self.leader, self.leaderboard, self.budget = tuned.leader, tuned.leaderboard, tuned.budget
        self.interrupted = interrupted
        self.defaults = {} if config.compared else self.leaderboard.defaults
        self.final_test = FinalTest(config, store, costs, interrupted)

    def hurried(self) -> Selection | None:
        """The leader as it is, for a search that was interrupted; None if its weights are gone."""
        if self.store.is_lost(self.leader):
            return None
        winner, export = self.final_test.hurried(Candidate.of(self.leader))
        more = self.costs.extension_to_retrain(self.leader)
        return Selection(winner=winner, finalists=[winner], export=export, seconds_to_retrain=more)

    def run(self, executor: Executor, *, remote: bool) -> Selection | None:
        """None if interrupted. With `remote`, this process may lack what trials had, as a GPU."""
        if not self._has_leaders_weights(executor):
            return None
        budget, costs = self.budget, self.costs
        finalists = sorted([*self._blend(executor), *self.leaderboard.finalists], key=_rank)
        finalists = finalists[:1] if self.config.compared else finalists
        default = self.defaults.get(self.leader.model)
        left = budget.left - costs.grid(self.leaderboard)
        design = costs.design(finalists, default, left, budget.left / MARGIN)
        # What was exported last time stays in the running, with the reruns that it has.
        finalists = _distinct([*design.finalists, self.store.winner])
        stop = self._within(max(costs.finishing(one, budget.left) for one in design.finalists))
        trials = _distinct([*finalists, default])
        self._train_lost(trials, executor, stop)
        trials = [trial for trial in trials if not self.store.is_lost(trial)]
        candidates, reran = self._rerun(trials, design.reruns, executor, stop)
        if self.interrupted():
            return None

        chosen = [candidates[one.name] for one in finalists if one.name in candidates]
        winner, chosen, passed_over = self._choose(chosen or [Candidate.of(self.leader)])
        rival = self._default_against(winner, default, candidates)
        baselines = [Candidate.of(one) for one in sorted(self.baselines.best.values(), key=_rank)]
        others = [one for one in (*baselines, rival) if one and one is not winner]
        # With little to do, it is not worth waiting for workers to start.
        busy = remote or reran or self.config.refit or costs.is_slow(winner.trial)
        if not (outcome := self.final_test.run(winner, others, executor, prefer_workers=busy)):
            return None
        tested, export = outcome
        self.store.keep_tests({one.trial.name for one in (*chosen, *others)})
        points = list(self.leaderboard.configurations.values()) if self.config.grid else []
        grid = score_points(self.config, self.store, points, executor, self._within(0))
        if self.interrupted():
            return None
        by_model = {one.trial.model: tested[one] for one in baselines}
        short = any(len(one.finals) <= design.reruns * one.trial.seeded for one in tested.values())
        short = short or bool(untested(self.config, self.store, points))
        return Selection(
            winner=tested[winner],
            finalists=[tested.get(one, one) for one in chosen],
            export=export,
            default=tested[rival] if rival and tested[rival].finals else None,
            baselines={name: one for name, one in by_model.items() if one.finals},
            skipped=self.baselines.skipped
            | {name: one.untested for name, one in by_model.items() if not one.finals},
            undertuned=self.baselines.undertuned(),
            passed_over=passed_over,
            seconds_to_retrain=costs.extension_to_retrain(passed_over or winner.trial),
            grid=grid,
            curtailed=design.curtailed or short or self.baselines.unfinished,
        )

    def _has_leaders_weights(self, executor: Executor) -> bool:
        """False if it was interrupted while it trained them again."""
        overdue = self.final_test.overdue(self.leader, training=True)
        self._train_lost([self.leader], executor, overdue)
        if (lost := self.store.is_lost(self.leader)) and not self.interrupted():
            raise SearchError(
                f"the weights of {self.leader.title} are gone, and could not be trained again; "
                "give it more --time"
            )
        return not lost

    def _choose(
        self, finalists: list[Candidate]
    ) -> tuple[Candidate, list[Candidate], Trial | None]:
        """The winner, those it was chosen from, and a better one that is too slow to serve."""
        too_slow = [one for one in finalists if self._would_serve_worse(one.trial)]
        finalists = [one for one in finalists if one not in too_slow] or finalists
        winner = _best_on_average(finalists)
        better = (one.trial for one in too_slow if _best_on_average([winner, one]) is not winner)
        return winner, finalists, next(better, None)

    def _default_against(
        self, winner: Candidate, fallback: Trial | None, candidates: dict[str, Candidate]
    ) -> Candidate | None:
        default = self.defaults.get(winner.trial.model, fallback)
        if not default or self.store.is_lost(default):
            return None
        # A default that won and was continued is no rival of itself.
        if (default.model, default.params) == (winner.trial.model, winner.trial.params):
            return winner
        return candidates.get(default.name) or Candidate.of(default)

    def _would_serve_worse(self, trial: Trial) -> bool:
        """The last export was trained on every row, and this one could only have them folded in."""
        store, earlier = self.store, self.store.winner
        if not (earlier and store.is_exported(earlier, self.config.refit) and store.was_retrained):
            return False
        slight = trial.result.score < (1 + FOLDING_LOSS) * earlier.result.score
        hurried = trial.seeded and not self.costs.can_retrain(trial, self.budget.left)
        return slight and hurried and trial.name != earlier.name

    def _blend(self, executor: Executor) -> list[Trial]:
        members = self.costs.members(self.leaderboard, self.budget.left)
        if members and not self.store.has_blended(members):
            stop = self._within(self.costs.export(self.leader))
            self._train_lost(members, executor, stop)
            if not any(map(self.store.is_lost, members)):
                self._make_blend(members, executor, stop)
        if not (blend := self.store.blend_of(members)):
            return []
        # One that could not be refitted in time must not win.
        in_time = self.costs.export(blend) < self.budget.left
        return [blend] if in_time or self.store.is_exported(blend, self.config.refit) else []

    def _make_blend(self, members: list[Trial], executor: Executor, stop: Stop) -> None:
        log.info(f"Blending {', '.join(trial.model for trial in members)} on validation")
        parts = [(one, self.config.recipe(one), self.store.weights(one)) for one in members]
        job = Job(partial(tasks.blend, parts), max(trial.threads for trial in members))
        for _, result in executor.run({0: job}, self.config.dataset.training, stop):
            if isinstance(result, Failure):
                log.warning(f"The blend failed: {result.reason}")
                return
            blend = None
            if result:
                blend, weights = result
                self.store.save_weights(blend, weights)
                log.info(f"The blend scores {self.config.metric} {blend.result.score:.4f}")
            self.store.note_blend(members, blend)

    def _train_lost(self, trials: list[Trial], executor: Executor, stop: Stop) -> None:
        if not (lost := list(filter(self.store.is_lost, trials))):
            return
        names = ", ".join(trial.title for trial in lost)
        log.info(f"Training {names} again: the stored weights are gone")
        jobs = {place: self._training(trial, 0) for place, trial in enumerate(lost)}
        for place, result in executor.run(jobs, self.config.dataset.training, stop):
            if not isinstance(result, Failure):
                self.store.save_weights(lost[place], result)

    def _rerun(
        self, trials: list[Trial], reruns: int, executor: Executor, stop: Stop
    ) -> tuple[dict[str, Candidate], bool]:
        """The trials by name, with all reruns that the folder has; and whether any was run now."""
        seeded = {trial.name: trial for trial in trials if trial.seeded}
        jobs = {
            (trial.name, seed): self._training(trial, seed)
            for trial in sorted(seeded.values(), key=lambda one: -one.result.train_seconds)
            for seed in range(1, reruns + 1)
            if not self.store.has_weights(trial, seed)
        }
        if jobs:
            names = ", ".join(trial.title for trial in seeded.values())
            log.info(f"Confirming {names} on {reruns} more seed{'s' * (reruns > 1)}")
        failures = {}
        for (name, seed), result in executor.run(jobs, self.config.dataset.training, stop):
            if isinstance(result, Failure):
                failures[name] = result.reason
            else:
                self.store.save_weights(seeded[name], result, seed)
        candidates = {
            trial.name: Candidate(trial, self._scores(trial), failure=failures.get(trial.name))
            for trial in trials
        }
        return candidates, bool(jobs)

    def _scores(self, trial: Trial) -> list[float]:
        scores = [trial.result.score]
        for seed in range(1, 1 + min(self.costs.most_reruns, self.store.reruns(trial))):
            with safetensors.safe_open(self.store.folder.weights(trial.name, seed), "pt") as file:
                scores.append(float(file.metadata()[tasks.SCORE]))
        return scores

    def _training(self, trial: Trial, seed: int) -> Job[bytes]:
        """It trains for the steps that were best on the first seed."""
        work = partial(tasks.rerun, self.config.recipe(trial, seed), trial.result.step)
        return Job(work, trial.threads)

    def _within(self, seconds: float) -> Stop:
        """Says to stop when no more is left than work of so many seconds needs."""
        return lambda: self.interrupted() or self.budget.left < MARGIN * seconds


def _rank(trial: Trial) -> tuple[bool, float, float]:
    return trial.rank


def _distinct(trials: Iterable[Trial | None]) -> list[Trial]:
    return list({trial.name: trial for trial in trials if trial}.values())


def _best_on_average(finalists: list[Candidate]) -> Candidate:
    """Two are compared over the seeds that both have. One that fails on some seed gives way."""

    def seeds(one: Candidate) -> float:
        return len(one.valid) if one.trial.seeded else math.inf

    def better(one: Candidate, other: Candidate) -> Candidate:
        shared = int(min(seeds(one), seeds(other), max(len(one.valid), len(other.valid))))
        return max(one, other, key=lambda either: fmean(either.valid[:shared]))

    sound = [one for one in finalists if not one.failure] or finalists
    return reduce(better, sorted(sound, key=seeds, reverse=True))
