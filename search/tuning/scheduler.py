"""The search's decisions: which trial starts, which stops, and what of it is kept."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from threading import Event

from search.config import policy
from search.config.budget import Budget
from search.config.search_config import SearchConfig
from search.config.space import WIDTH, Space
from search.storage.files import write
from search.storage.store import Store
from search.storage.study import STATES
from search.storage.trial import Trial
from search.tuning.callbacks import Callback
from search.tuning.final_run import Cores
from search.tuning.follow_ups import to_continue, to_rescore
from search.tuning.hangs import longest_silence
from search.tuning.ladder import Ladder
from search.tuning.leaderboard import Leaderboard
from search.tuning.messages import TrialReport, TrialSpec
from search.tuning.result import StopReason, TuningResult
from search.tuning.specs import pruner_for, spec_for
from trainables.log import log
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
        spaces: Mapping[str, Space],
        store: Store,
        budget: Budget,
        *,
        interrupted: Event,
        reserve: Callable[[Leaderboard, Budget], float],
        callback: Callback,
    ) -> None:
        """The models of `spaces` begin in its order. `reserve` gives selection's seconds."""
        self.config, self.spaces, self.store, self.budget = config, spaces, store, budget
        self.folder, self.study = store.folder, (study := store.study)
        self.interrupted, self._reserve, self._callback = interrupted, reserve, callback
        self.leaderboard = Leaderboard()
        learners = [model for model in spaces if issubclass(config.models[model].kind, Learner)]
        # A grid has no levels: its points run in full, one after the other, while there is time.
        paced = replace(budget, seconds=math.inf) if config.grid else budget
        self.ladder = Ladder(
            spaces, learners, config.seed, self.leaderboard, paced, study.exported_at
        )
        self.ladder.measured = study.notes.get("measured")
        self.running: dict[int, Trial] = {}
        # Begun and not finished: their driver or their worker was lost.
        self.waiting: list[Trial] = []
        for trial in study.trials:
            if trial.state not in STATES:
                self.ladder.note(trial)
                self.waiting.append(trial)
                continue
            self.leaderboard.add(trial)
            if not trial.outdated:
                self.ladder.note(trial)
                self.ladder.learn(trial)
        store.look_for_weights(one for one in study.trials if one.name in self.leaderboard.kept)
        earlier = to_rescore(study.trials)
        earlier += to_continue(study.trials, self.leaderboard, self._is_saved, budget.timed)
        self.follow_ups = [trial for trial in earlier if trial.model in spaces]
        self._unfinished: Trial | None = None
        self._failed_before = self.leaderboard.counts["failed"]
        self._weights: dict[int, bytes] = {}
        self._losses: Counter[int] = Counter()
        # By trial: when it last reported, and its longest silence before that.
        self._heard: dict[int, tuple[float, float]] = {}
        # Cut short by the end of this command's time. An extension goes on from their checkpoints.
        self._cut: set[str] = set()
        self._announced = False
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
        if not self.trials_left():
            return StopReason.TRIALS if self._unbegun() <= 0 else StopReason.SPACE
        if self.budget.is_past(self.deadline - max(seconds, self.ladder.least_seconds())):
            return StopReason.TIME
        failed = self.leaderboard.counts["failed"] - self._failed_before
        if not self.leaderboard.leader and failed >= _HOPELESS_FAILURES:
            return StopReason.FAILURES
        return None

    def trials_left(self) -> float:
        """At least so many more can start."""
        new = max(0, self._unbegun()) if self.ladder.allocator.open_models() else 0
        # Without a time limit, a folder that has all its trials is left as it is.
        if not self.budget.timed and self._unbegun() + len(self.waiting) <= 0:
            return 0
        return new + len(self.waiting) + len(self.follow_ups) or self.ladder.can_promote()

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
        self.ladder.replan(
            self.deadline, lambda run: self._reserve(self.leaderboard.including(run), self.budget)
        )

    def grant(self, seconds: float) -> None:
        """See to it that at least this much time is left."""
        start = max(self.budget.start, self.budget.clock() + seconds - self.budget.seconds)
        self.budget = self.ladder.budget = replace(self.budget, start=start)
        self.replan()

    def to_rescore(self) -> int:
        """How many models have only outdated trials. Nothing else stands for their best."""
        return len(
            {r.model for r in self.follow_ups if r.outdated} - self.leaderboard.leaders.keys()
        )

    def make_room_for_rescoring(self, *, only: bool) -> None:
        """Even past `--trials`. With `only`, the budget is spent, and no other trial follows."""
        least = len(self.leaderboard.configurations) + len(self.waiting) + self.to_rescore()
        self.budget = replace(self.budget, trials=least if only else max(self.budget.trials, least))

    def must_wait(self) -> bool:
        """Whether a slot that is free should stay so for now."""
        return self.ladder.must_wait(self.running.values())

    def start(
        self, threads: int, slots: int = 1, *, poolable: bool = False
    ) -> tuple[int, TrialSpec]:
        """The next trial's number and its work. `slots` is how many can run at once."""
        if (cores := Cores(max(1, slots), threads, poolable)) != self.ladder.cores:
            self.ladder.cores = cores
            self.replan()
        trial = self.waiting.pop(0) if self.waiting else self._begin()
        self.running[trial.number] = trial
        earlier = self._rescores(trial)
        # Retraining must take its sums as the stored weights' training did.
        if not (self._is_saved(trial) or (earlier and self.store.weight_bytes(earlier))):
            trial.threads = cores.pooled if trial.threads > threads else threads
        spec = spec_for(trial, earlier, self.config, self.ladder, self.store, self.budget)
        trial.outdated = False
        self._callback.on_trial_start(trial)
        return trial.number, spec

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
        trial.validate_every, trial.level_score = report.validate_every, report.level_score
        trial.params, trial.step_seconds = trial.params | report.tuned, report.step_seconds
        self._plan_from(trial, report)
        if report.weights:
            self._weights[number] = report.weights
        if report.checkpoint:
            write(self.folder.checkpoint(trial.name), report.checkpoint)
            self.study.note_spent(self.budget.spent)
            del self._losses[number]
        for epoch, score, _ in report.curve:
            self._callback.on_validation(trial, epoch, score)
        # The worker knows the leader of when it began, and others may have finished since.
        pruner = pruner_for(trial, self.config, self.leaderboard, self.budget)
        ended = report.ended or pruner.why_stop(trial.curve)
        if ended and (earlier := self._rescores(trial)) and self.store.has_weights(earlier):
            ended = earlier.reason  # its training is that trial's
        if ended:
            self._end(trial, ended)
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

    def _begin(self) -> Trial:
        number = len(self.study.trials)
        if self.follow_ups:
            trial = self.ladder.continued(self.follow_ups.pop(0), number)
        else:
            new = self._unbegun() > 0 and bool(self.ladder.allocator.open_models())
            trial = self.ladder.next(number, self.running.values(), new=new)
        self.ladder.note(trial)
        trial.seeded = self.config.models[trial.model].kind.seeded
        self.study.begin(trial, *self.config.for_optuna(trial))
        earlier = None if trial.continues is None else self.study.trials[trial.continues]
        same = earlier and (earlier.params, earlier.threads) == (trial.params, trial.threads)
        if earlier and same and self._is_saved(earlier):
            self.folder.checkpoint(earlier.name).replace(self.folder.checkpoint(trial.name))
        return trial

    def _plan_from(self, trial: Trial, report: TrialReport) -> None:
        """The first run to be timed sets the levels for good, so that their scores compare."""
        ladder = self.ladder
        if trial.level is None or self._announced or not (trial.step_seconds or report.ended):
            return
        if not ladder.measured:
            ladder.measured = (
                trial.params.get(WIDTH, 0),
                trial.step_seconds or trial.result.train_seconds / trial.result.step,
            )
            self.study.note("measured", ladder.measured)
        log.info(ladder.plan.describe(ladder.cores.slots))
        self._announced = True

    def _unbegun(self) -> float:
        """How many more configurations `--trials` allows."""
        known, open_ = self.leaderboard.configurations, (*self.running.values(), *self.waiting)
        new = sum(self.leaderboard.first_run(trial) not in known for trial in open_)
        return self.budget.trials - len(known) - new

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
        trial.reason, board = reason, self.leaderboard
        trial.level_score = trial.score if trial.level_score is None else trial.level_score
        earlier = board.configurations.get(board.first_run(trial))
        # A model's best trial is always complete, so that Optuna's own tools name the same winner.
        complete = (
            trial.beats(board.leaders.get(trial.model))
            or (earlier and earlier.state == "complete" and trial.beats(earlier))
            or (reason == "paused" and trial.level == self.ladder.plan.final)
            or not trial.cut_short
        )
        self._finish(trial, "complete" if complete and not trial.is_sampled else "pruned", reason)

    def _release(self, number: int) -> tuple[Trial, bytes | None]:
        self._heard.pop(number, None)
        return self.running.pop(number), self._weights.pop(number, None)

    def _finish(self, trial: Trial, state: str, reason: str) -> None:
        trial.state, trial.reason = state, reason
        trial.level_score = None if state == "failed" else trial.level_score
        _, weights = self._release(trial.number)
        self.leaderboard.add(trial)
        # In this order, a crash at any point leaves the journal's leaders with their weights.
        if trial.name in self.leaderboard.kept or (weights and self.store.keeps_all):
            assert weights is not None
            self.store.save_weights(trial, weights)
        self.study.tell(trial, *self.config.for_optuna(trial))
        self.study.note_spent(self.budget.spent)
        self.ladder.learn(trial)
        if reason == "time" and not trial.is_sampled:
            self._cut.add(trial.name)
        open_ = [*self.running.values(), *self.waiting]
        needed = [*self.follow_ups, *filter(None, map(self._rescores, open_))]
        self.store.keep_weights(self.leaderboard.kept | {r.name for r in needed})
        resumable = {r.name for r in (*open_, *self.follow_ups)} | self.ladder.worth_resuming()
        self.folder.keep_checkpoints(self._cut | resumable)
        self.replan()
        self._callback.on_trial_end(trial)
