"""The search's decisions: which trial starts, which stops, and what of it is kept."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from threading import Event

from search.config.budget import Budget
from search.config.search_config import Plan
from search.execution.watchdog import slow_seconds
from search.selection.cost import Timetable
from search.storage.files import write
from search.storage.folder import Folder
from search.storage.store import Store
from search.storage.study import STATES, Study
from search.storage.trial import Record
from search.tuning.allocator import Agenda
from search.tuning.follow_ups import cut_by_time, follow_up, to_continue, to_rescore
from search.tuning.leaderboard import Standings
from search.tuning.messages import Assignment, Progress
from search.tuning.pruner import Yardstick
from trainables.model import Learner

# The published defaults often need hours. They get this share of all cores' time, and no more of
# the clock's than lets the closing stage train them again.
_DEFAULT_SHARE, _DEFAULT_CLOCK_SHARE = 0.04, 0.12
# A trial is not started with less time than this to run.
_SHORTEST_TRIAL_SECONDS = 1.0
# Trials watch the clock themselves; this is how late one may be before it is abandoned.
_GRACE_SECONDS = 0.5
# With this many failures and not one score, the fault is not in the parameters.
_HOPELESS_FAILURES = 20
# A trial that loses its worker this often, with no checkpoint between, is taken for the cause.
_LOSSES = 3
# When the time ends, a user's model that has been silent this much longer than usual has hung.
_SILENT_SECONDS = 3.0
TIME_IS_UP = "the time is up"


class Director:
    def __init__(
        self,
        plan: Plan,
        models: Collection[str],
        folder: Folder,
        study: Study,
        budget: Budget,
        interrupted: Event,
    ) -> None:
        """`models` are those of the plan that get trials, in the order of their first."""
        self.plan, self.folder, self.study = plan, folder, study
        self.budget, self.interrupted = budget, interrupted
        self.on_finish: Callable[[Record], None] = lambda record: None
        self.store = Store(folder, study)
        self.timetable = Timetable(plan, budget, self.store)
        self.standings = Standings()
        spaces = {model: plan.entrants[model].space for model in models}
        self.agenda = Agenda(spaces, plan.seed, self.standings, budget.timed)
        self.running: dict[int, Record] = {}
        # Begun and not finished: their driver or their worker was lost.
        self.waiting: list[Record] = []
        for record in study.records:
            if record.state not in STATES:
                self.agenda.note(record)
                self.waiting.append(record)
                continue
            self.standings.add(record)
            if not record.outdated:
                self.agenda.note(record)
                self.agenda.learn(record)
        self.store.note_losses(self.standings)
        left = budget.end - time.time()
        earlier = to_rescore(study.records)
        earlier += to_continue(study.records, self.standings, self._is_saved, left)
        self.follow_ups = [record for record in earlier if record.model in models]
        # An interrupted trial that leads: it is exported, and goes on from its checkpoint later.
        self.unfinished: Record | None = None
        self._failed_before = self.standings.counts["failed"]
        self._weights: dict[int, bytes] = {}
        self._losses: Counter[int] = Counter()
        # By trial: when it last reported, and its longest silence before that.
        self._heard: dict[int, tuple[float, float]] = {}
        # Trials cut short by time, whose checkpoints an extension goes on from.
        self._paused = {record.name for record in cut_by_time(study.records, self.standings)}
        self.replan()

    @property
    def leader(self) -> Record:
        """The trial to export, once there is one."""
        return self.unfinished or self.standings.finalists[0]

    def why_not_more(self, needed_seconds: float = _SHORTEST_TRIAL_SECONDS) -> str | None:
        """Why no further trial may start, if none may."""
        standings = self.standings
        if self.interrupted.is_set():
            return "it was interrupted"
        if len(standings.finished) + len(self.running) >= self.budget.trials:
            return "all trials asked for have run"
        if not (self.waiting or self.follow_ups or self.agenda.open_models()):
            return "every configuration in the space has been tried"
        if time.time() + needed_seconds > self.deadline:
            return TIME_IS_UP
        failed = standings.counts["failed"] - self._failed_before
        if not standings.leader and failed >= _HOPELESS_FAILURES:
            return "every trial so far has failed"
        return None

    def is_over(self) -> bool:
        """Whether to stop now, without waiting for anything."""
        if self.interrupted.is_set() or time.time() > self.deadline + _GRACE_SECONDS:
            return True
        return not self.running and self.why_not_more() is not None

    def replan(self) -> None:
        """Set when searching must stop, for the best trials so far to be confirmed in time."""
        standings = self.standings
        for record in self.running.values():
            if record.beats(standings.leaders.get(record.model)):
                standings = standings.including(record)
        self.deadline = self.budget.end - self.timetable.reserve(standings)

    def grant(self, seconds: float) -> None:
        """See to it that at least this much time is left."""
        start = max(self.budget.start, time.time() + seconds - self.budget.seconds)
        self.budget = self.timetable.budget = replace(self.budget, start=start)
        self.replan()

    def to_rescore(self) -> int:
        """How many models have only outdated trials. Nothing else stands for their best."""
        return len({r.model for r in self.follow_ups if r.outdated} - self.standings.leaders.keys())

    def make_room_for_rescoring(self, *, only: bool) -> None:
        """Even past `--trials`. With `only`, the budget is spent, and no other trial follows."""
        least = len(self.standings.finished) + len(self.waiting) + self.to_rescore()
        self.budget = replace(self.budget, trials=least if only else max(self.budget.trials, least))

    def start(self, threads: int) -> tuple[int, Assignment]:
        record = self.waiting.pop(0) if self.waiting else self._begin(threads)
        self.running[record.number], self._heard[record.number] = record, (time.time(), 0.0)
        checkpoint, budget = self.folder.checkpoint(record.name), self.budget
        trained = None
        if (earlier := self._rescores(record)) and (weights := self.store.weights(earlier)):
            trained = weights, earlier.result
        if not (checkpoint.exists() or trained):  # else retraining must take its sums as they did
            record.threads = threads
        outdated, record.outdated = record.outdated, False
        allowance = math.inf
        alone = min(budget.trials, self.plan.entrants[record.model].space.size) == 1
        if record.origin == "default" and not alone and (record.continues is None or earlier):
            share = min(_DEFAULT_SHARE * max(1, self.timetable.slots), _DEFAULT_CLOCK_SHARE)
            allowance = share * budget.seconds
        leader = self.standings.leaders.get(record.model)
        return record.number, Assignment(
            recipe=self.plan.recipe(record),
            threads=record.threads,
            budget=budget,
            deadline=self.deadline,
            allowance=allowance,
            yardstick=self._yardstick(record),
            to_keep=self.standings.score_to_keep(record),
            to_lead=leader.result.score if leader and record.continues is None else -math.inf,
            checkpoint=checkpoint.read_bytes() if checkpoint.exists() else None,
            outdated=outdated,
            trained=trained,
        )

    def report(self, number: int, progress: Progress) -> bool:
        """Take in a trial's progress, and say whether it goes on."""
        record, (heard_at, silence) = self.running[number], self._heard[number]
        self._heard[number] = time.time(), max(silence, time.time() - heard_at)
        record.started = record.started or max(0, self.budget.spent - progress.seconds)
        record.seconds = (
            max(record.seconds, progress.seconds) if progress.error else progress.seconds
        )
        record.device, record.node, record.gpus = progress.device, progress.node, progress.gpus
        if progress.error:
            self._finish(record, "failed", progress.error)
            return False
        record.curve[progress.offset :] = progress.curve
        record.best, record.closing_seconds = progress.best, progress.closing_seconds
        record.validate_every = progress.validate_every
        if progress.weights:
            self._weights[number] = progress.weights
        if progress.checkpoint:
            write(self.folder.checkpoint(record.name), progress.checkpoint)
            self.study.note("seconds", self.budget.spent)
            del self._losses[number]
        ended = progress.ended
        # The trial has the yardstick of when it began, and others may have finished since.
        if not ended and (yardstick := self._yardstick(record)):
            ended = yardstick.why_stop(record.curve)
        if ended and (earlier := self._rescores(record)) and self.store.has_weights(earlier):
            ended = earlier.reason  # its training is that trial's
        if ended:
            self._end(record, "time" if ended == "cut" else ended)
        elif record.beats(self.standings.leaders.get(record.model)):
            self.replan()
        return not ended

    def fail(self, number: int, reason: str) -> None:
        self._finish(self.running[number], "failed", reason)

    def lose(self, number: int) -> bool:
        """Take in that a trial's worker is gone, and say whether the trial will run again."""
        self._losses[number] += 1
        if self._losses[number] >= _LOSSES:
            self.fail(
                number, f"its worker died {_LOSSES} times: it crashed, exited or lacked memory"
            )
            return False
        record = self.running.pop(number)
        record.best, record.curve = None, []
        self._weights.pop(number, None)
        self.waiting.append(record)
        return True

    def halt(self) -> None:
        """Close the running trials that count. The others run again if the search is resumed."""
        if not self.interrupted.is_set():
            for record in list(self.running.values()):
                if silence := self._hung_for(record):
                    self.fail(record.number, f"it hung: no step ended in its last {silence:.0f} s")
        scored = sorted((r for r in self.running.values() if r.best), key=lambda r: r.rank)
        if not self.interrupted.is_set():
            for record in scored:
                self._end(record, "time")
        elif scored and (record := scored[0]).beats(self.standings.leader):
            if self.folder.checkpoint(record.name).exists():
                write(self.folder.weights(record.name), self._weights[record.number])
                self.unfinished = replace(record, reason="interrupt")
            else:
                self._end(record, "interrupt")
        self.waiting += self.running.values()
        self.running.clear()

    def _begin(self, threads: int) -> Record:
        number = len(self.study.records)
        if earlier := self.follow_ups.pop(0) if self.follow_ups else None:
            self.agenda.note(record := follow_up(earlier, number))
        else:
            record = self.agenda.next(number, self.running.values())
            record.threads = threads
        record.seeded = issubclass(self.plan.entrants[record.model].kind, Learner)
        self.study.begin(record, *self.plan.for_optuna(record))
        if earlier and self._is_saved(earlier):
            self.folder.checkpoint(earlier.name).replace(self.folder.checkpoint(record.name))
        return record

    def _is_saved(self, record: Record) -> bool:
        return self.folder.checkpoint(record.name).exists()

    def _rescores(self, record: Record) -> Record | None:
        """The outdated trial that this one stands for."""
        earlier = None if record.continues is None else self.study.records[record.continues]
        return earlier if earlier and earlier.outdated else None

    def _hung_for(self, record: Record) -> float:
        if self.plan.entrants[record.model].code is None:
            return 0.0
        heard_at, longest = self._heard[record.number]
        known = self.standings.leaders.get(record.model, record)
        usual = max(longest, record.closing_seconds, known.closing_seconds)
        limit = _SILENT_SECONDS + 3 * usual + slow_seconds(self.plan.dataset.training)
        silence = time.time() - heard_at
        return silence if silence > limit else 0.0

    def _yardstick(self, record: Record) -> Yardstick | None:
        if record.origin == "default" and self.budget.timed:
            return None  # it has its allowance
        leader = self.standings.leaders.get(record.model, self.standings.leader)
        if leader and leader.params == record.params:
            leader = None  # it is not behind its own earlier run
        return Yardstick.of(record, leader, self.budget.seconds)

    def _end(self, record: Record, reason: str) -> None:
        record.reason = reason
        # A model's best trial is always complete, so that Optuna's own tools name the same winner.
        leads = record.beats(self.standings.leaders.get(record.model))
        self._finish(record, "pruned" if record.cut_short and not leads else "complete", reason)

    def _finish(self, record: Record, state: str, reason: str) -> None:
        record.state, record.reason = state, reason
        del self.running[record.number], self._heard[record.number]
        weights = self._weights.pop(record.number, None)
        self.standings.add(record)
        # In this order, a crash at any point leaves the journal's leaders with their weights.
        if record.name in self.standings.kept:
            assert weights is not None
            write(self.folder.weights(record.name), weights)
        self.study.tell(record)
        self.study.note("seconds", self.budget.spent)
        if reason == "time" and (record.origin != "default" or record is self.standings.leader):
            self._paused.add(record.name)
        open_ = [*self.running.values(), *self.waiting]
        needed = [*self.follow_ups, *filter(None, map(self._rescores, open_))]
        self.store.keep_weights(self.standings.kept | {r.name for r in needed})
        self.folder.keep_checkpoints(self._paused | {r.name for r in open_})
        self.agenda.learn(record)
        self.replan()
        self.on_finish(record)
