"""Scoring the test part, and making the model that is served."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import safetensors.torch

from search.cli.parser import say
from search.config.search_config import Plan
from search.execution.executor import Failure, Here, Job, Pool
from search.execution.process_executor import Apart
from search.selection import tasks as jobs
from search.selection.baselines import ESSENTIAL
from search.selection.cost import Timetable
from search.selection.outcome import Contender, Export
from search.storage.store import Store
from search.storage.trial import Record
from trainables import runtime
from trainables.errors import SearchError
from trainables.training.final import Final
from trainables.training.served import Served

# An interrupted search does not wait longer than this for its test.
_HURRIED_SECONDS = 8.0
# Work that the export needs is given up when it is so late, and has had so long.
_LATE_SECONDS, _LEAST_SECONDS = 3.0, 15.0
# Jobs are known by the seed and the contender's place; the winner is first.
_TEST, _SERVE = (0, 0), (0, -1)
Turn = tuple[int, int]


class FinalTest:
    def __init__(
        self, plan: Plan, store: Store, timetable: Timetable, interrupted: Callable[[], bool]
    ) -> None:
        self.plan, self.store, self.timetable = plan, store, timetable
        self.budget, self.interrupted = timetable.budget, interrupted

    def run(
        self, winner: Contender, rivals: list[Contender], workers: Pool, *, prefer_workers: bool
    ) -> Export | None:
        """Fills in everyone's `finals`. None if the folder's export stands, or if interrupted.

        `rivals` begin with the strongest baseline. That, the essential ones and the export are
        waited for; the others get the time that there is.
        """
        everyone, record, refit = [winner, *rivals], winner.record, self.plan.refit
        turns = sorted(
            (seed, at) for at, one in enumerate(everyone) for seed in range(len(one.valid))
        )
        retrain = self.timetable.can_retrain(record, self._left())
        stands = self.store.is_exported(record, self.plan) and not (
            retrain and self.store.was_folded
        )
        done: dict[Turn, Any] = {
            (seed, at): self.store.test(everyone[at].record, seed, refit) for seed, at in turns
        }
        if not stands:
            del done[_TEST]  # the stored result does not have the model
        # A user's code never runs in this process, where a hang would be deaf to time and signals.
        own_code = any(self.plan.recipe(one.record).code for one in everyone)
        pool = workers if prefer_workers or own_code else Here(self._device(record))
        wanted = {} if stands else self._export_jobs(record, refit, retrain, pool)
        needed = {*wanted, _TEST} | {
            (0, at)
            for at, one in enumerate(everyone)
            if one.record.model in ESSENTIAL or (at == 1 and one.record.origin == "baseline")
        }
        for seed, at in turns:
            if not done.get((seed, at)) and (seed, at) not in wanted:
                wanted[seed, at] = self._test_job(everyone[at].record, seed, refit, at == 0, pool)
        if wanted:
            say("Refitting on train and validation, then testing" if refit else "Testing")
        if _SERVE in wanted and record.seeded:
            say("Training the winner on every row" if retrain else "Folding in the held-out rows")
        overdue = self.overdue(record, training=retrain)
        waiting = needed & wanted.keys()

        def stop() -> bool:
            return overdue() if waiting else self.interrupted() or self._left() < 0

        for turn, result in pool.run(wanted, self.plan.dataset, stop):
            waiting.discard(turn)
            done[turn] = result
        # Either the cluster has no room, or the model hangs. Only the first can be mended here.
        if waiting & {_TEST, _SERVE} and not (self.interrupted() or (own_code and overdue())):
            again = self._export_jobs(record, refit and self._left() > 0, False, None)
            again = {turn: job for turn, job in again.items() if turn in waiting}
            done |= self._beside(record).run(again, self.plan.dataset, self.overdue(record))
        if self.interrupted():
            return None

        if not isinstance(tested := done.get(_TEST), Final):
            why = tested.reason if tested else "it hung, or needs far more --time"
            raise SearchError(f"the winner, {record.title}, could not be tested: {why}")
        self.store.note_look(record, tested.refitted)
        for seed, at in turns:
            if isinstance(outcome := done.get((seed, at)), Failure):
                everyone[at].untested = outcome.reason
            elif outcome and len(everyone[at].finals) == seed:
                everyone[at].finals.append(outcome)
                if (seed, at) in wanted:
                    self.store.note_test(everyone[at].record, seed, outcome)
        return None if stands else self._export(tested, done.get(_SERVE))

    def hurried(self, winner: Contender) -> Export:
        """Without a refit; and without a test, if that is slow or does not come."""
        record, done = winner.record, dict[Turn, Any]()
        if (seconds := record.closing_seconds) <= _HURRIED_SECONDS:
            wanted = self._export_jobs(record, False, False, None)
            deadline = time.time() + _HURRIED_SECONDS + seconds
            done |= self._beside(record).run(
                wanted, self.plan.dataset, partial(jobs.is_past, deadline)
            )
        if isinstance(tested := done.get(_TEST), Final):
            self.store.note_look(record, False)
        else:
            weights = safetensors.torch.load_file(self.store.folder.weights(record.name))
            tested = Final({}, np.empty(0), model=Served(weights, None))
        winner.finals.append(tested)
        return self._export(tested, done.get(_SERVE))

    def overdue(self, record: Record, *, training: bool = False) -> Callable[[], bool]:
        """Says when to give up on work that the export needs: it has no room, or it hangs."""
        seconds = self.timetable.export(record) + training * record.result.train_seconds
        deadline = max(self.budget.end, time.time() + _LEAST_SECONDS) + _LATE_SECONDS + 2 * seconds
        return lambda: self.interrupted() or time.time() > deadline

    def _export_jobs(
        self, record: Record, refit: bool, retrain: bool, pool: Pool | None
    ) -> dict[Turn, Job[Any]]:
        wanted: dict[Turn, Job[Any]] = {
            _TEST: self._test_job(record, 0, refit, True, pool, keep=True)
        }
        if not self.plan.dataset.given:
            # Training that turns out slower than it was gives way to folding in.
            slow = self.timetable.is_slow(record)
            late = partial(
                jobs.is_past, self.budget.end - record.closing_seconds + _LATE_SECONDS * (not slow)
            )
            cut = (lambda: self.interrupted() or late()) if isinstance(pool, Here) else late
            recipe, weights = self.plan.recipe(record), self.store.weights(record)
            work = partial(jobs.serve, recipe, weights, record.result.step, refit=retrain, cut=cut)
            wanted[_SERVE] = Job(work, record.threads)
        return wanted

    def _test_job(
        self,
        record: Record,
        seed: int,
        refit: bool,
        wins: bool,
        pool: Pool | None,
        keep: bool = False,
    ) -> Job[Final]:
        options: dict[str, Any] = {"cut": self.interrupted} if isinstance(pool, Here) else {}
        options |= {"keep_model": keep, "judge_lists": wins or record.model in ESSENTIAL}
        weights = self.store.weights(record, seed) if keep or not refit else None
        recipe, steps = self.plan.recipe(record, seed), record.result.step
        return Job(
            partial(jobs.final, recipe, weights, steps, refit=refit, **options), record.threads
        )

    def _export(self, tested: Final, served: Served | Failure | None) -> Export:
        assert tested.model is not None
        if self.plan.dataset.given or isinstance(served, Served):
            return Export(tested.model, served if isinstance(served, Served) else None)
        return Export(tested.model, problem=served.reason if served else "there was no time")

    def _beside(self, record: Record) -> Pool:
        """On this machine, and without Ray."""
        kind = Apart if self.plan.recipe(record).code else Here
        return kind(self._device(record))

    def _device(self, record: Record) -> str:
        return runtime.device_like(record.device)

    def _left(self) -> float:
        return self.budget.end - time.time()
