"""The search's decisions: which trial starts, which stops, and what of it is kept."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from threading import Event

from search.config.budget import Budget
from search.config.search_config import SearchConfig
from search.execution.watchdog import slow_seconds
from search.selection.cost import CostModel
from search.storage.files import write
from search.storage.folder import Folder
from search.storage.store import Store
from search.storage.study import STATES, Study
from search.storage.trial import Trial
from search.tuning.allocator import Allocator
from search.tuning.follow_ups import cut_by_time, follow_up, to_continue, to_rescore
from search.tuning.leaderboard import Leaderboard
from search.tuning.messages import TrialReport, TrialSpec
from search.tuning.pruner import Pruner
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


class Scheduler:
    def __init__(
        self,
        config: SearchConfig,
        models: Collection[str],
        folder: Folder,
        study: Study,
        budget: Budget,
        interrupted: Event,
    ) -> None:
        """`models` are those of the config that get trials, in the order of their first."""
        self.config, self.folder, self.study = config, folder, study
        self.budget, self.interrupted = budget, interrupted
        self.on_finish: Callable[[Trial], None] = lambda trial: None
        self.store = Store(folder, study)
        self.costs = CostModel(config, budget, self.store)
        self.leaderboard = Leaderboard()
        spaces = {model: config.models[model].space for model in models}
        self.allocator = Allocator(spaces, config.seed, self.leaderboard, budget.timed)
        self.running: dict[int, Trial] = {}
        # Begun and not finished: their driver or their worker was lost.
        self.waiting: list[Trial] = []
        for trial in study.trials:
            if trial.state not in STATES:
                self.allocator.note(trial)
                self.waiting.append(trial)
                continue
            self.leaderboard.add(trial)
            if not trial.outdated:
                self.allocator.note(trial)
                self.allocator.learn(trial)
        self.store.note_losses(self.leaderboard)
        left = budget.end - time.time()
        earlier = to_rescore(study.trials)
        earlier += to_continue(study.trials, self.leaderboard, self._is_saved, left)
        self.follow_ups = [trial for trial in earlier if trial.model in models]
        # An interrupted trial that leads: it is exported, and goes on from its checkpoint later.
        self.unfinished: Trial | None = None
        self._failed_before = self.leaderboard.counts["failed"]
        self._weights: dict[int, bytes] = {}
        self._losses: Counter[int] = Counter()
        # By trial: when it last reported, and its longest silence before that.
        self._heard: dict[int, tuple[float, float]] = {}
        # Trials cut short by time, whose checkpoints an extension goes on from.
        self._paused = {trial.name for trial in cut_by_time(study.trials, self.leaderboard)}
        self.replan()

    @property
    def leader(self) -> Trial:
        """The trial to export, once there is one."""
        return self.unfinished or self.leaderboard.finalists[0]

    def why_not_more(self, needed_seconds: float = _SHORTEST_TRIAL_SECONDS) -> str | None:
        """Why no further trial may start, if none may."""
        leaderboard = self.leaderboard
        if self.interrupted.is_set():
            return "it was interrupted"
        if len(leaderboard.finished) + len(self.running) >= self.budget.trials:
            return "all trials asked for have run"
        if not (self.waiting or self.follow_ups or self.allocator.open_models()):
            return "every configuration in the space has been tried"
        if time.time() + needed_seconds > self.deadline:
            return TIME_IS_UP
        failed = leaderboard.counts["failed"] - self._failed_before
        if not leaderboard.leader and failed >= _HOPELESS_FAILURES:
            return "every trial so far has failed"
        return None

    def is_over(self) -> bool:
        """Whether to stop now, without waiting for anything."""
        if self.interrupted.is_set() or time.time() > self.deadline + _GRACE_SECONDS:
            return True
        return not self.running and self.why_not_more() is not None

    def replan(self) -> None:
        """Set when searching must stop, for the best trials so far to be confirmed in time."""
        leaderboard = self.leaderboard
        for trial in self.running.values():
            if trial.beats(leaderboard.leaders.get(trial.model)):
                leaderboard = leaderboard.including(trial)
        self.deadline = self.budget.end - self.costs.reserve(leaderboard)

    def grant(self, seconds: float) -> None:
        """See to it that at least this much time is left."""
        start = max(self.budget.start, time.time() + seconds - self.budget.seconds)
        self.budget = self.costs.budget = replace(self.budget, start=start)
        self.replan()

    def to_rescore(self) -> int:
        """How many models have only outdated trials. Nothing else stands for their best."""
        return len(
            {r.model for r in self.follow_ups if r.outdated} - self.leaderboard.leaders.keys()
        )

    def make_room_for_rescoring(self, *, only: bool) -> None:
        """Even past `--trials`. With `only`, the budget is spent, and no other trial follows."""
        least = len(self.leaderboard.finished) + len(self.waiting) + self.to_rescore()
        self.budget = replace(self.budget, trials=least if only else max(self.budget.trials, least))

    def start(self, threads: int) -> tuple[int, TrialSpec]:
        trial = self.waiting.pop(0) if self.waiting else self._begin(threads)
        self.running[trial.number], self._heard[trial.number] = trial, (time.time(), 0.0)
        checkpoint, budget = self.folder.checkpoint(trial.name), self.budget
        trained = None
        if (earlier := self._rescores(trial)) and (weights := self.store.weights(earlier)):
            trained = weights, earlier.result
        if not (checkpoint.exists() or trained):  # else retraining must take its sums as they did
            trial.threads = threads
        outdated, trial.outdated = trial.outdated, False
        allowance = math.inf
        alone = min(budget.trials, self.config.models[trial.model].space.size) == 1
        if trial.origin == "default" and not alone and (trial.continues is None or earlier):
            share = min(_DEFAULT_SHARE * max(1, self.costs.slots), _DEFAULT_CLOCK_SHARE)
            allowance = share * budget.seconds
        leader = self.leaderboard.leaders.get(trial.model)
        return trial.number, TrialSpec(
            recipe=self.config.recipe(trial),
            threads=trial.threads,
            budget=budget,
            deadline=self.deadline,
            allowance=allowance,
            pruner=self._pruner(trial),
            to_keep=self.leaderboard.score_to_keep(trial),
            to_lead=leader.result.score if leader and trial.continues is None else -math.inf,
            checkpoint=checkpoint.read_bytes() if checkpoint.exists() else None,
            outdated=outdated,
            trained=trained,
        )

    def report(self, number: int, progress: TrialReport) -> bool:
        """Take in a trial's progress, and say whether it goes on."""
        trial, (heard_at, silence) = self.running[number], self._heard[number]
        self._heard[number] = time.time(), max(silence, time.time() - heard_at)
        trial.started = trial.started or max(0, self.budget.spent - progress.seconds)
        trial.seconds = max(trial.seconds, progress.seconds) if progress.error else progress.seconds
        trial.device, trial.node, trial.gpus = progress.device, progress.node, progress.gpus
        if progress.error:
            self._finish(trial, "failed", progress.error)
            return False
        trial.curve[progress.offset :] = progress.curve
        trial.best, trial.closing_seconds = progress.best, progress.closing_seconds
        trial.validate_every = progress.validate_every
        if progress.weights:
            self._weights[number] = progress.weights
        if progress.checkpoint:
            write(self.folder.checkpoint(trial.name), progress.checkpoint)
            self.study.note("seconds", self.budget.spent)
            del self._losses[number]
        ended = progress.ended
        # The trial has the pruner of when it began, and others may have finished since.
        if not ended and (pruner := self._pruner(trial)):
            ended = pruner.why_stop(trial.curve)
        if ended and (earlier := self._rescores(trial)) and self.store.has_weights(earlier):
            ended = earlier.reason  # its training is that trial's
        if ended:
            self._end(trial, "time" if ended == "cut" else ended)
        elif trial.beats(self.leaderboard.leaders.get(trial.model)):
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
        trial = self.running.pop(number)
        trial.best, trial.curve = None, []
        self._weights.pop(number, None)
        self.waiting.append(trial)
        return True

    def halt(self) -> None:
        """Close the running trials that count. The others run again if the search is resumed."""
        if not self.interrupted.is_set():
            for trial in list(self.running.values()):
                if silence := self._hung_for(trial):
                    self.fail(trial.number, f"it hung: no step ended in its last {silence:.0f} s")
        scored = sorted((r for r in self.running.values() if r.best), key=lambda r: r.rank)
        if not self.interrupted.is_set():
            for trial in scored:
                self._end(trial, "time")
        elif scored and (trial := scored[0]).beats(self.leaderboard.leader):
            if self.folder.checkpoint(trial.name).exists():
                write(self.folder.weights(trial.name), self._weights[trial.number])
                self.unfinished = replace(trial, reason="interrupt")
            else:
                self._end(trial, "interrupt")
        self.waiting += self.running.values()
        self.running.clear()

    def _begin(self, threads: int) -> Trial:
        number = len(self.study.trials)
        if earlier := self.follow_ups.pop(0) if self.follow_ups else None:
            self.allocator.note(trial := follow_up(earlier, number))
        else:
            trial = self.allocator.next(number, self.running.values())
            trial.threads = threads
        trial.seeded = issubclass(self.config.models[trial.model].kind, Learner)
        self.study.begin(trial, *self.config.for_optuna(trial))
        if earlier and self._is_saved(earlier):
            self.folder.checkpoint(earlier.name).replace(self.folder.checkpoint(trial.name))
        return trial

    def _is_saved(self, trial: Trial) -> bool:
        return self.folder.checkpoint(trial.name).exists()

    def _rescores(self, trial: Trial) -> Trial | None:
        """The outdated trial that this one stands for."""
        earlier = None if trial.continues is None else self.study.trials[trial.continues]
        return earlier if earlier and earlier.outdated else None

    def _hung_for(self, trial: Trial) -> float:
        if self.config.models[trial.model].code is None:
            return 0.0
        heard_at, longest = self._heard[trial.number]
        known = self.leaderboard.leaders.get(trial.model, trial)
        usual = max(longest, trial.closing_seconds, known.closing_seconds)
        limit = _SILENT_SECONDS + 3 * usual + slow_seconds(self.config.dataset.training)
        silence = time.time() - heard_at
        return silence if silence > limit else 0.0

    def _pruner(self, trial: Trial) -> Pruner | None:
        if trial.origin == "default" and self.budget.timed:
            return None  # it has its allowance
        leader = self.leaderboard.leaders.get(trial.model, self.leaderboard.leader)
        if leader and leader.params == trial.params:
            leader = None  # it is not behind its own earlier run
        return Pruner.of(trial, leader, self.budget.seconds)

    def _end(self, trial: Trial, reason: str) -> None:
        trial.reason = reason
        # A model's best trial is always complete, so that Optuna's own tools name the same winner.
        leads = trial.beats(self.leaderboard.leaders.get(trial.model))
        self._finish(trial, "pruned" if trial.cut_short and not leads else "complete", reason)

    def _finish(self, trial: Trial, state: str, reason: str) -> None:
        trial.state, trial.reason = state, reason
        del self.running[trial.number], self._heard[trial.number]
        weights = self._weights.pop(trial.number, None)
        self.leaderboard.add(trial)
        # In this order, a crash at any point leaves the journal's leaders with their weights.
        if trial.name in self.leaderboard.kept:
            assert weights is not None
            write(self.folder.weights(trial.name), weights)
        self.study.tell(trial)
        self.study.note("seconds", self.budget.spent)
        if reason == "time" and (trial.origin != "default" or trial is self.leaderboard.leader):
            self._paused.add(trial.name)
        open_ = [*self.running.values(), *self.waiting]
        needed = [*self.follow_ups, *filter(None, map(self._rescores, open_))]
        self.store.keep_weights(self.leaderboard.kept | {r.name for r in needed})
        self.folder.keep_checkpoints(self._paused | {r.name for r in open_})
        self.allocator.learn(trial)
        self.replan()
        self.on_finish(trial)
