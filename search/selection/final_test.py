"""Scoring the test part, and making the model that is served."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import safetensors.torch

from search.config.search_config import SearchConfig
from search.execution.executor import Executor, Failure, Job, LocalExecutor
from search.execution.process_executor import ProcessExecutor
from search.selection import tasks
from search.selection.baselines import ESSENTIAL
from search.selection.cost import CostModel
from search.selection.outcome import Candidate, Export
from search.storage.store import Store
from search.storage.trial import Trial
from trainables import runtime
from trainables.errors import SearchError
from trainables.log import log
from trainables.training.final import Final
from trainables.training.served import Served

# Work that the export needs is given up when it is so late, and has had so long.
_LATE_SECONDS, _LEAST_SECONDS = 3.0, 15.0
# Weights are written in several forms, after the last test.
_WRITTEN_BYTES_A_SECOND = 40e6
# Jobs are known by the seed and the contender's place; the winner is first.
_TEST, _SERVE = (0, 0), (0, -1)
Turn = tuple[int, int]


class FinalTest:
    def __init__(
        self, config: SearchConfig, store: Store, costs: CostModel, interrupted: Callable[[], bool]
    ) -> None:
        self.config, self.store, self.costs = config, store, costs
        self.budget, self.interrupted = costs.budget, interrupted

    def run(
        self, winner: Candidate, rivals: list[Candidate], workers: Executor, *, prefer_workers: bool
    ) -> tuple[dict[Candidate, Candidate], Export | None] | None:
        """Each candidate with its `finals`, and the export unless the folder's stands.

        None if interrupted. `rivals` begin with the strongest baseline. That, the essential ones
        and the export are waited for; the others get the time that there is.
        """
        everyone, trial, refit = [winner, *rivals], winner.trial, self.config.refit
        turns = sorted(
            (seed, at) for at, one in enumerate(everyone) for seed in range(len(one.valid))
        )
        left = self.budget.left - self.costs.baselines_after(trial)
        retrain = self.costs.can_retrain(trial, left)
        stands = self.store.is_exported(trial, refit) and not (retrain and self.store.was_folded)
        done: dict[Turn, Any] = {
            (seed, at): self.store.test(everyone[at].trial, seed, refit) for seed, at in turns
        }
        if not stands:
            del done[_TEST]  # the stored result does not have the model
        # A user's code never runs in this process, where a hang would block timers and signals.
        own_code = any(self.config.recipe(one.trial).code for one in everyone)
        executor = workers if prefer_workers or own_code else LocalExecutor(self._device(trial))
        wanted = {} if stands else self._export_jobs(trial, refit, retrain, executor)
        needed = {*wanted, _TEST} | {
            (0, at)
            for at, one in enumerate(everyone)
            if one.trial.model in ESSENTIAL or (at == 1 and one.trial.origin == "baseline")
        }
        for seed, at in turns:
            if not done.get((seed, at)) and (seed, at) not in wanted:
                wanted[seed, at] = self._test_job(
                    everyone[at].trial, seed, refit, at == 0, executor
                )
        if wanted:
            log.info("Refitting on train and validation, then testing" if refit else "Testing")
        if _SERVE in wanted and trial.seeded:
            log.info(
                "Training the winner on every row" if retrain else "Folding in the held-out rows"
            )
        overdue = self.overdue(trial, training=retrain)
        waiting = needed & wanted.keys()
        writing = self.store.weight_bytes(trial) / _WRITTEN_BYTES_A_SECOND

        def stop() -> bool:
            return overdue() if waiting else self.interrupted() or self.budget.left < writing

        for turn, result in executor.run(wanted, self.config.dataset, stop):
            waiting.discard(turn)
            done[turn] = result
        # Either the cluster has no room, or the model hangs. Only the first can be mended here.
        if waiting & {_TEST, _SERVE} and not (self.interrupted() or (own_code and overdue())):
            again = self._export_jobs(trial, refit and self.budget.left > 0, False, None)
            again = {turn: job for turn, job in again.items() if turn in waiting}
            done |= self._beside(trial).run(again, self.config.dataset, self.overdue(trial))
        if self.interrupted():
            return None

        if not isinstance(tested := done.get(_TEST), Final):
            why = tested.reason if tested else "it hung, or needs far more --time"
            raise SearchError(f"the winner, {trial.title}, could not be tested: {why}")
        self.store.note_look(trial, tested.refitted)
        results = {}
        for at, one in enumerate(everyone):
            outcomes = [done.get((seed, at)) for seed in range(len(one.valid))]
            finals: list[Any] = list(takewhile(lambda found: isinstance(found, Final), outcomes))
            for seed, final in enumerate(finals):
                if (seed, at) in wanted:
                    self.store.note_test(one.trial, seed, final)
            failures = (found.reason for found in outcomes if isinstance(found, Failure))
            # One that was refitted is no fair rival of a winner that was not.
            finals = [final for final in finals if final.refitted == tested.refitted or not at]
            results[one] = replace(one, finals=finals, untested=next(failures, one.untested))
        return results, None if stands else self._export(tested, done.get(_SERVE))

    def hurried(self, winner: Candidate) -> tuple[Candidate, Export]:
        """Without a refit; and without a test, if that is slow or does not come."""
        trial, done = winner.trial, dict[Turn, Any]()
        if (seconds := trial.closing_seconds) <= self.budget.interrupt_seconds:
            wanted = self._export_jobs(trial, False, False, None)
            deadline = self.budget.clock() + self.budget.interrupt_seconds + seconds
            done |= self._beside(trial).run(
                wanted, self.config.dataset, partial(self.budget.is_past, deadline)
            )
        if isinstance(tested := done.get(_TEST), Final):
            self.store.note_look(trial, False)
        else:
            weights = safetensors.torch.load_file(self.store.folder.weights(trial.name))
            tested = Final({}, np.empty(0), model=Served(weights, None))
        return replace(winner, finals=[tested]), self._export(tested, done.get(_SERVE))

    def overdue(self, trial: Trial, *, training: bool = False) -> Callable[[], bool]:
        """Says when to give up on work that the export needs: it has no room, or it hangs."""
        seconds = self.costs.export(trial) + training * trial.result.train_seconds
        due = max(self.budget.end, self.budget.clock() + _LEAST_SECONDS)
        return lambda: self.interrupted() or self.budget.is_past(due + _LATE_SECONDS + 2 * seconds)

    def _export_jobs(
        self, trial: Trial, refit: bool, retrain: bool, executor: Executor | None
    ) -> dict[Turn, Job[Any]]:
        wanted: dict[Turn, Job[Any]] = {
            _TEST: self._test_job(trial, 0, refit, True, executor, keep=True)
        }
        if not self.config.dataset.given:
            # Training that turns out slower than it was gives way to folding in.
            slow = self.costs.is_slow(trial)
            spare = -self.costs.baselines_after(trial) if slow else _LATE_SECONDS
            deadline = self.budget.end - trial.closing_seconds + spare
            late = partial(self.budget.is_past, deadline)
            cut = (
                (lambda: self.interrupted() or late())
                if isinstance(executor, LocalExecutor)
                else late
            )
            recipe, weights = self.config.recipe(trial), self.store.weights(trial)
            work = partial(tasks.serve, recipe, weights, trial.result.step, refit=retrain, cut=cut)
            wanted[_SERVE] = Job(work, trial.threads)
        return wanted

    def _test_job(
        self,
        trial: Trial,
        seed: int,
        refit: bool,
        wins: bool,
        executor: Executor | None,
        keep: bool = False,
    ) -> Job[Final]:
        options: dict[str, Any] = (
            {"cut": self.interrupted} if isinstance(executor, LocalExecutor) else {}
        )
        options |= {"keep_model": keep, "judge_lists": wins or trial.model in ESSENTIAL}
        options["metrics"] = self.config.metrics
        weights = self.store.weights(trial, seed) if keep or not refit else None
        recipe, steps = self.config.recipe(trial, seed), trial.result.step
        return Job(
            partial(tasks.final, recipe, weights, steps, refit=refit, **options), trial.threads
        )

    def _export(self, tested: Final, served: Served | Failure | None) -> Export:
        assert tested.model is not None
        if self.config.dataset.given or isinstance(served, Served):
            return Export(tested.model, served if isinstance(served, Served) else None)
        return Export(tested.model, problem=served.reason if served else "there was no time")

    def _beside(self, trial: Trial) -> Executor:
        """On this machine, and without Ray."""
        kind = ProcessExecutor if self.config.recipe(trial).code else LocalExecutor
        return kind(self._device(trial))

    def _device(self, trial: Trial) -> str:
        return runtime.device_like(trial.device)
