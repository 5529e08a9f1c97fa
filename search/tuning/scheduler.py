"""The search's decisions: which trial starts, which stops, and what of it is kept."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from threading import Event

from search.config import policy
from search.config.budget import Budget
from search.config.search_config import SearchConfig
from search.storage.files import write
from search.storage.store import Store
from search.storage.study import STATES
from search.storage.trial import Trial
from search.tuning.allocator import Allocator
from search.tuning.callbacks import Callback
from search.tuning.follow_ups import cut_by_time, follow_up, to_continue, to_rescore
from search.tuning.hangs import longest_call, longest_silence
from search.tuning.leaderboard import Leaderboard
from search.tuning.messages import TrialReport, TrialSpec
from search.tuning.pruner import Pruner, TimeLimit
from search.tuning.result import StopReason, TuningResult
from trainables.model import Learner

# Trials watch the clock themselves; this is how late one may be before it is abandoned.
_GRACE_SECONDS = 0.5
# With this many failures and not one score, the fault is not in the parameters.
_HOPELESS_FAILURES = 20
# A trial that loses its worker this often, with no checkpoint between, is taken for the cause.
_LOSSES = 3


class Scheduler:
    def __init__(
        self,
        config: SearchConfig,
        models: Collection[str],
        store: Store,
        budget: Budget,
        *,
        interrupted: Event,
        reserve: Callable[[Leaderboard, Budget], float],
        callback: Callback,
    ) -> None:
        """`models` get trials, in this order at first. `reserve` gives selection's seconds."""
        self.config, self.store, self.budget = config, store, budget
        self.folder, self.study = store.folder, (study := store.study)
        self.interrupted, self._reserve, self._callback = interrupted, reserve, callback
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
        store.look_for_weights(one for one in study.trials if one.name in self.leaderboard.kept)
        earlier = to_rescore(study.trials)
        earlier += to_continue(study.trials, self.leaderboard, self._is_saved, budget.left)
        self.follow_ups = [trial for trial in earlier if trial.model in models]
        self._unfinished: Trial | None = None
        self._failed_before = self.leaderboard.counts["failed"]
        self._weights: dict[int, bytes] = {}
        self._losses: Counter[int] = Counter()
        # By trial: when it last reported, and its longest silence before that.
        self._heard: dict[int, tuple[float, float]] = {}
        # Trials cut short by time, whose checkpoints an extension goes on from.
        self._paused = {trial.name for trial in cut_by_time(study.trials, self.leaderboard)}
        self.replan()

    def result(self) -> TuningResult:
        return TuningResult(
            trials=tuple(self.study.trials),
            leaderboard=Leaderboard(self.leaderboard.finished),
            unfinished=self._unfinished,
            follow_ups=frozenset(trial.name for trial in self.follow_ups),
            budget=self.budget,
        )

    def why_not_more(self, seconds: float = policy.SHORTEST_TRIAL_SECONDS) -> StopReason | None:
        """Why no further trial may start, if it needs this long."""
        if self.interrupted.is_set():
            return StopReason.INTERRUPTED
        if self.trials_left() <= 0:
            return StopReason.TRIALS
        if not (self.waiting or self.follow_ups or self.allocator.open_models()):
            return StopReason.SPACE
        if self.budget.is_past(self.deadline - seconds):
            return StopReason.TIME
        failed = self.leaderboard.counts["failed"] - self._failed_before
        if not self.leaderboard.leader and failed >= _HOPELESS_FAILURES:
            return StopReason.FAILURES
        return None

    def trials_left(self) -> float:
        return self.budget.trials - len(self.leaderboard.finished) - len(self.running)

    def is_over(self) -> bool:
        """Whether to stop now, without waiting for anything."""
        if self.interrupted.is_set() or self.budget.is_past(self.deadline + _GRACE_SECONDS):
            return True
        return not self.running and self.why_not_more() is not None

    def replan(self) -> None:
        """Set when trials must stop, for the best so far to be confirmed in time."""
        leaderboard = self.leaderboard
        for trial in self.running.values():
            if trial.beats(leaderboard.leaders.get(trial.model)):
                leaderboard = leaderboard.including(trial)
        self.deadline = self.budget.end - self._reserve(leaderboard, self.budget)

    def grant(self, seconds: float) -> None:
        """See to it that at least this much time is left."""
        start = max(self.budget.start, self.budget.clock() + seconds - self.budget.seconds)
        self.budget = replace(self.budget, start=start)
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

    def start(self, threads: int, slots: int = 1) -> tuple[int, TrialSpec]:
        """The next trial's number and its work. `slots` is how many can run at once."""
        trial = self.waiting.pop(0) if self.waiting else self._begin(threads)
        self.running[trial.number] = trial
        checkpoint, budget = self.folder.checkpoint(trial.name), self.budget
        trained = None
        if (earlier := self._rescores(trial)) and (weights := self.store.weights(earlier)):
            trained = weights, earlier.result
        if not (checkpoint.exists() or trained):  # else retraining must take its sums as they did
            trial.threads = threads
        outdated, trial.outdated = trial.outdated, False
        time_limit = TimeLimit(budget=budget, deadline=self.deadline)
        alone = min(budget.trials, self.config.models[trial.model].space.size) == 1
        if trial.origin == "default" and not alone and (trial.continues is None or earlier):
            time_limit = TimeLimit.of_default(budget, self.deadline, slots)
        leader, recipe = self.leaderboard.leaders.get(trial.model), self.config.recipe(trial)
        self._callback.on_trial_start(trial)
        return trial.number, TrialSpec(
            recipe=recipe,
            threads=trial.threads,
            time_limit=time_limit,
            pruner=Pruner.of(trial, self.leaderboard, budget.seconds),
            longest_call=longest_call(recipe, self.config.dataset.training, budget),
            to_keep=self.leaderboard.score_to_keep(trial),
            to_lead=leader.result.score if leader and trial.continues is None else -math.inf,
            checkpoint=checkpoint.read_bytes() if checkpoint.exists() else None,
            outdated=outdated,
            trained=trained,
        )

    def note_alive(self, number: int) -> None:
        """The trial has reached its worker, or has reported."""
        now = self.budget.clock()
        heard_at, silence = self._heard.get(number, (now, 0.0))
        self._heard[number] = now, max(silence, now - heard_at)

    def report(self, number: int, report: TrialReport) -> bool:
        """Take in a trial's progress, and say whether it goes on."""
        self.note_alive(number)
        trial = self.running[number]
        trial.started = trial.started or max(0, self.budget.spent - report.seconds)
        trial.seconds = max(trial.seconds, report.seconds) if report.error else report.seconds
        trial.device, trial.node, trial.gpus = report.device, report.node, report.gpus
        if report.error:
            self._finish(trial, "failed", report.error)
            return False
        trial.curve[report.offset :] = report.curve
        trial.best, trial.closing_seconds = report.best, report.closing_seconds
        trial.validate_every = report.validate_every
        if report.weights:
            self._weights[number] = report.weights
        if report.checkpoint:
            write(self.folder.checkpoint(trial.name), report.checkpoint)
            self.study.note_spent(self.budget.spent)
            del self._losses[number]
        for epoch, score, _ in report.curve:
            self._callback.on_validation(trial, epoch, score)
        # The worker knows the leader of when it began, and others may have finished since.
        pruner = Pruner.of(trial, self.leaderboard, self.budget.seconds)
        ended = report.ended or pruner.why_stop(trial.curve)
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
        self.put_back(number)
        return True

    def put_back(self, number: int) -> None:
        """The trial runs again, from its checkpoint if it has one."""
        trial, _ = self._release(number)
        trial.best, trial.curve = None, []
        self.waiting.append(trial)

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
                self.store.save_weights(trial, self._weights[trial.number])
                self._unfinished = replace(trial, reason="interrupt")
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
        if self.config.models[trial.model].code is None or trial.number not in self._heard:
            return 0.0
        heard_at, longest = self._heard[trial.number]
        known = self.leaderboard.leaders.get(trial.model, trial)
        usual = max(longest, trial.closing_seconds, known.closing_seconds)
        silence = self.budget.clock() - heard_at
        return silence if silence > longest_silence(usual, self.config.dataset.training) else 0.0

    def _end(self, trial: Trial, reason: str) -> None:
        trial.reason = reason
        # A model's best trial is always complete, so that Optuna's own tools name the same winner.
        leads = trial.beats(self.leaderboard.leaders.get(trial.model))
        self._finish(trial, "pruned" if trial.cut_short and not leads else "complete", reason)

    def _release(self, number: int) -> tuple[Trial, bytes | None]:
        self._heard.pop(number, None)
        return self.running.pop(number), self._weights.pop(number, None)

    def _finish(self, trial: Trial, state: str, reason: str) -> None:
        trial.state, trial.reason = state, reason
        _, weights = self._release(trial.number)
        self.leaderboard.add(trial)
        # In this order, a crash at any point leaves the journal's leaders with their weights.
        if trial.name in self.leaderboard.kept:
            assert weights is not None
            self.store.save_weights(trial, weights)
        self.study.tell(trial)
        self.study.note_spent(self.budget.spent)
        if reason == "time" and (trial.origin != "default" or trial is self.leaderboard.leader):
            self._paused.add(trial.name)
        open_ = [*self.running.values(), *self.waiting]
        needed = [*self.follow_ups, *filter(None, map(self._rescores, open_))]
        self.store.keep_weights(self.leaderboard.kept | {r.name for r in needed})
        self.folder.keep_checkpoints(self._paused | {r.name for r in open_})
        self.allocator.learn(trial)
        self.replan()
        self._callback.on_trial_end(trial)
