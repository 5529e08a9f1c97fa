"""The search's decisions: which trial starts, which stops, and whose weights are kept."""

import math
import time
from collections.abc import Callable
from threading import Event

from search.budget import Budget
from search.folder import Folder
from search.messages import Assignment, Progress
from search.plan import Plan
from search.record import Record
from search.stopping import falls_behind
from search.study import Study

# The published defaults often need hours. They get this share of all cores' time.
_DEFAULT_TRIAL_SHARE = 0.1
# A trial is not started with less time than this to run.
_SHORTEST_TRIAL_SECONDS = 1.0
# Trials watch the clock themselves; this is how late one may be before it is abandoned.
_GRACE_SECONDS = 0.5
# With this many failures and not one score, the fault is not in the parameters.
_HOPELESS_FAILURES = 20


class Director:
    def __init__(
        self,
        plan: Plan,
        study: Study,
        folder: Folder,
        budget: Budget,
        interrupted: Event,
        on_finish: Callable[[Record], None],
    ) -> None:
        self.plan, self.study, self.folder, self.budget = plan, study, folder, budget
        self.interrupted, self.on_finish = interrupted, on_finish
        self.running: dict[int, Record] = {}
        self._failed_before = study.counts()["failed"]
        self._weights: dict[int, bytes] = {}

    def why_not_more(self, needed_seconds: float = _SHORTEST_TRIAL_SECONDS) -> str | None:
        """Why no further trial may start, if none may."""
        study = self.study
        started = len(study.finished) + len(self.running)
        if self.interrupted.is_set():
            return "it was interrupted"
        if started >= self.budget.trials:
            return "all trials asked for have run"
        if started >= self.plan.space.size:
            return "every configuration in the space has been tried"
        if time.time() + needed_seconds > self._deadline():
            return "the time is up"
        if (
            not study.leader
            and study.counts()["failed"] - self._failed_before >= _HOPELESS_FAILURES
        ):
            return "every trial so far has failed"
        return None

    def is_over(self) -> bool:
        """Whether to stop now, without waiting for anything."""
        if self.interrupted.is_set() or time.time() > self._deadline() + _GRACE_SECONDS:
            return True
        return not self.running and self.why_not_more() is not None

    def start(self, threads: int, slots: int) -> tuple[int, Assignment]:
        record = self.study.ask()
        record.threads = threads
        self.running[record.number] = record
        leader, budget = self.study.leader, self.budget
        crowded = record.number == 0 and min(budget.trials, self.plan.space.size) > 1
        return record.number, Assignment(
            recipe=self.plan.recipe(record.params),
            threads=threads,
            budget=budget,
            deadline=self._deadline(),
            allowance=_DEFAULT_TRIAL_SHARE * budget.seconds * slots if crowded else math.inf,
            to_beat=leader.best.score if leader and leader.best else -math.inf,
        )

    def report(self, number: int, progress: Progress) -> bool:
        """Take in a trial's progress, and say whether it goes on."""
        record = self.running[number]
        record.started = record.started or self.budget.spent - progress.seconds
        record.seconds, record.device = progress.seconds, progress.device
        if progress.error:
            self.fail(number, progress.error)
            return False
        record.curve += progress.curve
        record.best, record.closing_seconds = progress.best, progress.closing_seconds
        record.validate_every = progress.validate_every
        if progress.weights:
            self._weights[number] = progress.weights
        others = [*self.study.finished, *self.running.values()]
        if progress.ended == "cut":
            self._cut(record, "time")
        elif progress.ended:
            self._finish(record, "complete", progress.ended)
        elif not record.beats(self.study.leader) and falls_behind(record, others):
            self._finish(record, "pruned", "halving")
        return number in self.running

    def fail(self, number: int, reason: str) -> None:
        if number in self.running:
            self._finish(self.running[number], "failed", reason)

    def halt(self) -> None:
        """Close the running trials that count. The others run again if the search is resumed."""
        interrupted = self.interrupted.is_set()
        for record in sorted(self.running.values(), key=lambda record: -(record.score or 0)):
            if record.beats(self.study.leader) or (record.best and not interrupted):
                self._cut(record, "interrupt" if interrupted else "time")
        self.running.clear()

    def _cut(self, record: Record, reason: str) -> None:
        # The winner is always complete, so that Optuna's own tools name the same one.
        self._finish(record, "complete" if record.beats(self.study.leader) else "pruned", reason)

    def _finish(self, record: Record, state: str, reason: str) -> None:
        record.state, record.reason = state, reason
        del self.running[record.number]
        weights = self._weights.pop(record.number, None)
        leads = record.beats(self.study.leader)
        # In this order, a crash at any point leaves the journal's leader with its weights.
        if leads:
            assert weights is not None
            self.folder.keep_weights(record.number, weights)
        self.study.tell(record)
        if leads:
            self.folder.drop_weights_except(record.number)
        self.study.spent = self.budget.spent
        self.on_finish(record)

    def _deadline(self) -> float:
        """When searching must stop, for the best trial so far to be refitted and tested in time."""
        best = self.study.leader
        for record in self.running.values():
            best = record if record.beats(best) else best
        if best is None or best.best is None:
            return self.budget.deadline()
        return self.budget.deadline(best.best.train_seconds, best.closing_seconds)
