"""The closing stage: finalists are rerun, the winner is chosen, and only then is test scored."""

import math
import time
from collections.abc import Callable, Iterable
from functools import partial, reduce
from statistics import fmean

import safetensors

from search.cli.parser import say
from search.config.budget import MARGIN
from search.execution.executor import Executor, Failure, Job
from search.selection import tasks as jobs
from search.selection.baselines import Baselines, settings
from search.selection.final_test import FinalTest
from search.selection.outcome import Candidate, Selection
from search.storage.files import write
from search.storage.trial import Trial
from search.tuning.scheduler import Scheduler
from trainables.errors import SearchError
from trainables.training.fold_in import FOLDING_LOSS


class Selector:
    def __init__(self, scheduler: Scheduler, baselines: Baselines) -> None:
        self.config, self.folder, self.budget = scheduler.config, scheduler.folder, scheduler.budget
        self.leaderboard, self.costs = scheduler.leaderboard, scheduler.costs
        self.baselines, self.interrupted = baselines, scheduler.interrupted.is_set
        self.leader, self.store = scheduler.leader, scheduler.store
        self.final_test = FinalTest(self.config, self.store, self.costs, self.interrupted)

    def hurried(self) -> Selection | None:
        """The leader as it is, for a search that was interrupted; None if its weights are gone."""
        if self.leader.name in self.store.lost:
            return None
        winner = Candidate.of(self.leader)
        return Selection(winner, [winner], self.final_test.hurried(winner))

    def run(self, tasks: Executor, *, remote: bool) -> Selection | None:
        """None if interrupted. With `remote`, this process may lack what trials had, as a GPU."""
        self._train_lost([self.leader], tasks, self.final_test.overdue(self.leader, training=True))
        if self.leader.name in self.store.lost:
            if self.interrupted():
                return None
            raise SearchError(
                f"the weights of {self.leader.title} are gone, and could not be trained again; "
                "give it more --time"
            )
        blend = self._blend(tasks)
        finalists = sorted([*blend, *self.leaderboard.finalists], key=lambda trial: trial.rank)
        default = self.leaderboard.defaults.get(self.leader.model)
        design = self.costs.design(finalists, default, self._left(), self._left() / MARGIN)
        # What was exported last time stays in the running, with the reruns that it has.
        finalists = _distinct([*design.finalists, self.store.winner])
        candidates = {r.name: Candidate.of(r) for r in _distinct([*finalists, default])}
        stop = self._within(max(self.costs.finishing(r, self._left()) for r in design.finalists))
        self._train_lost([one.trial for one in candidates.values()], tasks, stop)
        candidates = {name: one for name, one in candidates.items() if name not in self.store.lost}
        reran = self._rerun(list(candidates.values()), design.reruns, tasks, stop)
        if self.interrupted():
            return None

        chosen = [candidates[r.name] for r in finalists if r.name in candidates]
        chosen = chosen or [Candidate.of(self.leader)]
        passed_over = [one for one in chosen if self._would_serve_worse(one.trial)]
        chosen = [one for one in chosen if one not in passed_over] or chosen
        winner = _best_on_average(chosen)
        leading = (one for one in passed_over if _best_on_average([winner, one]) is not winner)
        rivals = []
        rival = self.leaderboard.defaults.get(winner.trial.model, default)
        if rival and rival.name not in self.store.lost:
            # A default that won and was continued is no rival of itself.
            same = (rival.model, rival.params) == (winner.trial.model, winner.trial.params)
            rivals = [winner if same else candidates.get(rival.name) or Candidate.of(rival)]
        ranked = sorted(self.baselines.best.values(), key=lambda trial: trial.rank)
        baselines = {trial.model: Candidate.of(trial) for trial in ranked}
        # With little to do, it is not worth waiting for workers to start.
        busy = remote or reran or self.config.refit or self.costs.is_slow(winner.trial)
        others = [one for one in (*baselines.values(), *rivals) if one is not winner]
        export = self.final_test.run(winner, others, tasks, prefer_workers=bool(busy))
        if self.interrupted():
            return None
        for one in others:  # one that was refitted is no fair rival of a winner that was not
            one.finals = [f for f in one.finals if f.refitted == winner.finals[0].refitted]
        self.store.keep_tests({one.trial.name for one in (*chosen, *others)})
        untested = {name: one.untested for name, one in baselines.items() if not one.finals}
        short = (len(one.finals) <= design.reruns * one.trial.seeded for one in (winner, *others))
        tuning = {
            name: (tried, len(settings(name))) for name, tried in self.baselines.tried.items()
        }
        return Selection(
            winner,
            chosen,
            export,
            next((rival for rival in rivals if rival.finals), None),
            {name: baseline for name, baseline in baselines.items() if baseline.finals},
            self.baselines.skipped | untested,
            {name: counts for name, counts in tuning.items() if counts[0] < counts[1]},
            next((one.trial for one in leading), None),
            curtailed=design.curtailed or any(short) or self.baselines.unfinished,
        )

    def _would_serve_worse(self, trial: Trial) -> bool:
        """Than the last export, which was trained on every row, as this one cannot be in time."""
        earlier = self.store.winner
        if not (
            earlier and self.store.is_exported(earlier, self.config) and self.store.was_retrained
        ):
            return False
        slight = trial.result.score < (1 + FOLDING_LOSS) * earlier.result.score
        hurried = trial.seeded and not self.costs.can_retrain(trial, self._left())
        return slight and hurried and trial.name != earlier.name

    def _blend(self, executor: Executor) -> list[Trial]:
        members = self.costs.members(self.leaderboard, self._left())
        if members and not self.store.has_blended(members):
            stop = self._within(self.costs.export(self.leader))
            self._train_lost(members, executor, stop)
            if not any(trial.name in self.store.lost for trial in members):
                self._make_blend(members, executor, stop)
        blend = self.store.blend_of(members)
        # One that could not be refitted in time must not win.
        if blend and (
            self.store.is_exported(blend, self.config) or self.costs.export(blend) < self._left()
        ):
            return [blend]
        return []

    def _make_blend(
        self, members: list[Trial], executor: Executor, stop: Callable[[], bool]
    ) -> None:
        say(f"Blending {', '.join(trial.model for trial in members)} on validation")
        parts = [(r, self.config.recipe(r), self.store.weights(r)) for r in members]
        job = Job(partial(jobs.blend, parts), self.leader.threads)
        for _, result in executor.run({0: job}, self.config.dataset.training, stop):
            if isinstance(result, Failure):
                say(f"The blend failed: {result.reason}")
                return
            trial = None
            if result:
                trial, weights = result
                write(self.folder.weights(trial.name), weights)
                self.store.lost.discard(trial.name)
                say(f"The blend scores {self.config.metric} {trial.result.score:.4f}")
            self.store.note_blend(members, trial)

    def _train_lost(
        self, trials: list[Trial], executor: Executor, stop: Callable[[], bool]
    ) -> None:
        wanted = {r.name: self._training(r, 0) for r in trials if r.name in self.store.lost}
        if wanted:
            names = ", ".join(r.title for r in trials if r.name in wanted)
            say(f"Training {names} again: the stored weights are gone")
        for name, result in executor.run(wanted, self.config.dataset.training, stop):
            if not isinstance(result, Failure):
                write(self.folder.weights(name), result)
                self.store.lost.remove(name)

    def _rerun(
        self, candidates: list[Candidate], reruns: int, executor: Executor, stop: Callable[[], bool]
    ) -> bool:
        """Says whether any was run. The folder keeps them."""
        seeded = {one.trial.name: one for one in candidates if one.trial.seeded}
        wanted = {
            (name, seed): self._training(one.trial, seed)
            for name, one in sorted(seeded.items(), key=lambda x: -x[1].trial.result.train_seconds)
            for seed in range(1, reruns + 1)
            if not self.store.has_weights(one.trial, seed)
        }
        if wanted:
            names = ", ".join(one.trial.title for one in seeded.values())
            say(f"Confirming {names} on {reruns} more seed{'s' * (reruns > 1)}")
        for (name, seed), result in executor.run(wanted, self.config.dataset.training, stop):
            if isinstance(result, Failure):
                seeded[name].failure = result.reason
            else:
                write(self.folder.weights(name, seed), result)
        for name, one in seeded.items():
            for seed in range(1, 1 + min(self.costs.most_reruns, self.folder.reruns(name))):
                with safetensors.safe_open(self.folder.weights(name, seed), "pt") as file:
                    one.valid.append(float(file.metadata()[jobs.SCORE]))
        return bool(wanted)

    def _training(self, trial: Trial, seed: int) -> Job[bytes]:
        """It trains for the steps that were best on the first seed."""
        work = partial(jobs.rerun, self.config.recipe(trial, seed), trial.result.step)
        return Job(work, trial.threads)

    def _left(self) -> float:
        return self.budget.end - time.time()

    def _within(self, seconds: float) -> Callable[[], bool]:
        """Says to stop when no more is left than work of so many seconds needs."""
        return lambda: self.interrupted() or self._left() < MARGIN * seconds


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
