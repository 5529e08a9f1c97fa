"""The closing stage: finalists are rerun, the winner is chosen, and only then is test scored."""

import math
import time
from collections.abc import Callable, Iterable
from functools import partial, reduce
from statistics import fmean

import safetensors

from search.cli.parser import say
from search.config.budget import MARGIN
from search.execution.executor import Failure, Job, Pool
from search.selection import tasks as jobs
from search.selection.baselines import Baselines, settings
from search.selection.final_test import FinalTest
from search.selection.outcome import Contender, Findings
from search.storage.files import write
from search.storage.trial import Record
from search.tuning.scheduler import Director
from trainables.errors import SearchError
from trainables.training.fold_in import FOLDING_LOSS


class Closing:
    def __init__(self, director: Director, baselines: Baselines) -> None:
        self.plan, self.folder, self.budget = director.plan, director.folder, director.budget
        self.standings, self.timetable = director.standings, director.timetable
        self.baselines, self.interrupted = baselines, director.interrupted.is_set
        self.leader, self.store = director.leader, director.store
        self.final_test = FinalTest(self.plan, self.store, self.timetable, self.interrupted)

    def hurried(self) -> Findings | None:
        """The leader as it is, for a search that was interrupted; None if its weights are gone."""
        if self.leader.name in self.store.lost:
            return None
        winner = Contender.of(self.leader)
        return Findings(winner, [winner], self.final_test.hurried(winner))

    def run(self, tasks: Pool, *, remote: bool) -> Findings | None:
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
        finalists = sorted([*blend, *self.standings.finalists], key=lambda record: record.rank)
        default = self.standings.defaults.get(self.leader.model)
        design = self.timetable.design(finalists, default, self._left(), self._left() / MARGIN)
        # What was exported last time stays in the running, with the reruns that it has.
        finalists = _distinct([*design.finalists, self.store.winner])
        contenders = {r.name: Contender.of(r) for r in _distinct([*finalists, default])}
        stop = self._within(
            max(self.timetable.finishing(r, self._left()) for r in design.finalists)
        )
        self._train_lost([one.record for one in contenders.values()], tasks, stop)
        contenders = {name: one for name, one in contenders.items() if name not in self.store.lost}
        reran = self._rerun(list(contenders.values()), design.reruns, tasks, stop)
        if self.interrupted():
            return None

        chosen = [contenders[r.name] for r in finalists if r.name in contenders]
        chosen = chosen or [Contender.of(self.leader)]
        passed_over = [one for one in chosen if self._would_serve_worse(one.record)]
        chosen = [one for one in chosen if one not in passed_over] or chosen
        winner = _best_on_average(chosen)
        leading = (one for one in passed_over if _best_on_average([winner, one]) is not winner)
        rivals = []
        rival = self.standings.defaults.get(winner.record.model, default)
        if rival and rival.name not in self.store.lost:
            # A default that won and was continued is no rival of itself.
            same = (rival.model, rival.params) == (winner.record.model, winner.record.params)
            rivals = [winner if same else contenders.get(rival.name) or Contender.of(rival)]
        ranked = sorted(self.baselines.best.values(), key=lambda record: record.rank)
        baselines = {record.model: Contender.of(record) for record in ranked}
        # With little to do, it is not worth waiting for workers to start.
        busy = remote or reran or self.plan.refit or self.timetable.is_slow(winner.record)
        others = [one for one in (*baselines.values(), *rivals) if one is not winner]
        export = self.final_test.run(winner, others, tasks, prefer_workers=bool(busy))
        if self.interrupted():
            return None
        for one in others:  # one that was refitted is no fair rival of a winner that was not
            one.finals = [f for f in one.finals if f.refitted == winner.finals[0].refitted]
        self.store.keep_tests({one.record.name for one in (*chosen, *others)})
        untested = {name: one.untested for name, one in baselines.items() if not one.finals}
        short = (len(one.finals) <= design.reruns * one.record.seeded for one in (winner, *others))
        tuning = {
            name: (tried, len(settings(name))) for name, tried in self.baselines.tried.items()
        }
        return Findings(
            winner,
            chosen,
            export,
            next((rival for rival in rivals if rival.finals), None),
            {name: baseline for name, baseline in baselines.items() if baseline.finals},
            self.baselines.skipped | untested,
            {name: counts for name, counts in tuning.items() if counts[0] < counts[1]},
            next((one.record for one in leading), None),
            curtailed=design.curtailed or any(short) or self.baselines.unfinished,
        )

    def _would_serve_worse(self, record: Record) -> bool:
        """Than the last export, which was trained on every row, as this one cannot be in time."""
        earlier = self.store.winner
        if not (
            earlier and self.store.is_exported(earlier, self.plan) and self.store.was_retrained
        ):
            return False
        slight = record.result.score < (1 + FOLDING_LOSS) * earlier.result.score
        hurried = record.seeded and not self.timetable.can_retrain(record, self._left())
        return slight and hurried and record.name != earlier.name

    def _blend(self, pool: Pool) -> list[Record]:
        members = self.timetable.members(self.standings, self._left())
        if members and not self.store.has_blended(members):
            stop = self._within(self.timetable.export(self.leader))
            self._train_lost(members, pool, stop)
            if not any(record.name in self.store.lost for record in members):
                self._make_blend(members, pool, stop)
        blend = self.store.blend_of(members)
        # One that could not be refitted in time must not win.
        if blend and (
            self.store.is_exported(blend, self.plan) or self.timetable.export(blend) < self._left()
        ):
            return [blend]
        return []

    def _make_blend(self, members: list[Record], pool: Pool, stop: Callable[[], bool]) -> None:
        say(f"Blending {', '.join(record.model for record in members)} on validation")
        parts = [(r, self.plan.recipe(r), self.store.weights(r)) for r in members]
        job = Job(partial(jobs.blend, parts), self.leader.threads)
        for _, result in pool.run({0: job}, self.plan.dataset.training, stop):
            if isinstance(result, Failure):
                say(f"The blend failed: {result.reason}")
                return
            record = None
            if result:
                record, weights = result
                write(self.folder.weights(record.name), weights)
                self.store.lost.discard(record.name)
                say(f"The blend scores {self.plan.metric} {record.result.score:.4f}")
            self.store.note_blend(members, record)

    def _train_lost(self, records: list[Record], pool: Pool, stop: Callable[[], bool]) -> None:
        wanted = {r.name: self._training(r, 0) for r in records if r.name in self.store.lost}
        if wanted:
            names = ", ".join(r.title for r in records if r.name in wanted)
            say(f"Training {names} again: the stored weights are gone")
        for name, result in pool.run(wanted, self.plan.dataset.training, stop):
            if not isinstance(result, Failure):
                write(self.folder.weights(name), result)
                self.store.lost.remove(name)

    def _rerun(
        self, contenders: list[Contender], reruns: int, pool: Pool, stop: Callable[[], bool]
    ) -> bool:
        """Says whether any was run. The folder keeps them."""
        seeded = {one.record.name: one for one in contenders if one.record.seeded}
        wanted = {
            (name, seed): self._training(one.record, seed)
            for name, one in sorted(seeded.items(), key=lambda x: -x[1].record.result.train_seconds)
            for seed in range(1, reruns + 1)
            if not self.store.has_weights(one.record, seed)
        }
        if wanted:
            names = ", ".join(one.record.title for one in seeded.values())
            say(f"Confirming {names} on {reruns} more seed{'s' * (reruns > 1)}")
        for (name, seed), result in pool.run(wanted, self.plan.dataset.training, stop):
            if isinstance(result, Failure):
                seeded[name].failure = result.reason
            else:
                write(self.folder.weights(name, seed), result)
        for name, one in seeded.items():
            for seed in range(1, 1 + min(self.timetable.most_reruns, self.folder.reruns(name))):
                with safetensors.safe_open(self.folder.weights(name, seed), "pt") as file:
                    one.valid.append(float(file.metadata()[jobs.SCORE]))
        return bool(wanted)

    def _training(self, record: Record, seed: int) -> Job[bytes]:
        """It trains for the steps that were best on the first seed."""
        work = partial(jobs.rerun, self.plan.recipe(record, seed), record.result.step)
        return Job(work, record.threads)

    def _left(self) -> float:
        return self.budget.end - time.time()

    def _within(self, seconds: float) -> Callable[[], bool]:
        """Says to stop when no more is left than work of so many seconds needs."""
        return lambda: self.interrupted() or self._left() < MARGIN * seconds


def _distinct(records: Iterable[Record | None]) -> list[Record]:
    return list({record.name: record for record in records if record}.values())


def _best_on_average(finalists: list[Contender]) -> Contender:
    """Two are compared over the seeds that both have. One that fails on some seed gives way."""

    def seeds(one: Contender) -> float:
        return len(one.valid) if one.record.seeded else math.inf

    def better(one: Contender, other: Contender) -> Contender:
        shared = int(min(seeds(one), seeds(other), max(len(one.valid), len(other.valid))))
        return max(one, other, key=lambda either: fmean(either.valid[:shared]))

    sound = [one for one in finalists if not one.failure] or finalists
    return reduce(better, sorted(sound, key=seeds, reverse=True))
