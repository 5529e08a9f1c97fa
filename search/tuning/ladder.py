"""What a free worker runs: a new configuration, or one that has earned a longer, wider run."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from search.config import policy
from search.config.budget import Budget
from search.config.space import WIDTH, Space
from search.storage.trial import Trial
from search.tuning.allocator import Allocator
from search.tuning.final_run import Cores, FinalRun
from search.tuning.follow_ups import follow_up
from search.tuning.leaderboard import Leaderboard
from search.tuning.levels import Levels
from search.tuning.plan import Plan, affordable_growth, growth_within, speed_up

# A paused run goes on only if it would train at least this many times as long in all.
_WORTH_RESUMING = 1.2


class Ladder:
    """With no time limit there is one level, at which every run goes on until it is stopped."""

    def __init__(
        self,
        spaces: Mapping[str, Space],
        learners: Collection[str],
        seed: int,
        leaderboard: Leaderboard,
        budget: Budget,
        since: float,
    ) -> None:
        """`since` is when the folder's last export was made, in seconds into the search."""
        self.spaces, self.learners, self.leaderboard = spaces, learners, leaderboard
        self.budget, self.since, self.levels = budget, since, Levels()
        self.allocator = Allocator(spaces, learners, seed, leaderboard, self.levels)
        self.cores = Cores()
        # When the trials must stop, by the budget's clock.
        self.deadline = budget.end
        self.final_run = FinalRun(budget=budget, threads=1, beside={})
        self._begin = math.inf
        self._taken_up: set[int | None] = set()
        # The embedding size of the first run that was timed, and the seconds of a step there.
        self.measured: tuple[int, float] | None = None

    @property
    def plan(self) -> Plan:
        runs = min(self.budget.trials, self._size) / self.cores.slots
        step_seconds = self.measured[1] if self.measured else 0.0
        begin = min(self._begin, self.budget.spent)
        deadline = self.deadline
        # Screening gives way where the final run would be cut short for a blend, or is starved.
        if len(self.spaces) > 1 or self._steps_are_slow:
            deadline = min(
                deadline, self.final_run.latest_end(self.budget.longest_run, self.final_run.threads)
            )
        return Plan.of(self.budget, self.since, begin, step_seconds, runs, deadline)

    def replan(self, deadline: float, reserve: Callable[[Trial], float]) -> None:
        """`reserve` gives selection's seconds, were some run to lead its model."""
        self.deadline = deadline
        self.final_run = FinalRun.of(
            self._best_learner, self.budget, self.cores, reserve, starved=self._steps_are_slow
        )

    def note(self, trial: Trial) -> None:
        """Take note of a trial that has begun, in this command or an earlier one."""
        self.allocator.note(trial)
        self._taken_up.add(trial.continues)

    def learn(self, trial: Trial) -> None:
        """Take in a finished trial, after the leaderboard has."""
        self.levels.add(trial)
        self.allocator.learn(trial)
        if trial.started >= self.since:
            self._begin = min(self._begin, trial.started)

    def next(self, number: int, running: Collection[Trial], *, new: bool) -> Trial:
        """Without `new`, `can_promote` has said yes."""
        if not self.budget.timed:
            return self.allocator.next(number, running)
        plan = self.plan
        level, turn = plan.at(self.budget.spent)
        # The second half of a turn corrects what the level below misjudged.
        promotions = self._promotions(number, plan, level, only=not new)
        if (not new or turn < 0.5) and (promoted := next(promotions, None)):
            return promoted
        trial = self.allocator.next(
            number,
            running,
            level,
            seconds=plan.seconds(level),
            default_due=self._default_is_due(plan, level),
            screening=level < plan.final,
            bold=level == plan.first < plan.final,
        )
        return self._placed(trial, plan, level)

    def must_wait(self, running: Collection[Trial]) -> bool:
        """Whether a free slot stays empty, for a final run that takes the cores of several."""
        cores, threads = self.cores, [trial.threads for trial in running]
        if cores.pooled > cores.threads < max(threads, default=0):
            return sum(threads) + max(threads) > cores.total
        # A run that takes every core is the only finalist, so it is chosen on all the evidence.
        if not (running and cores.threads < self.final_run.threads == cores.total):
            return False
        plan = self.plan
        screening = any(trial.level is not None and trial.level < plan.final for trial in running)
        return screening and plan.at(self.budget.spent)[0] == plan.final

    def least_seconds(self) -> float:
        """What the shortest run of a learner takes in all; 0 until one has been scored."""
        return self.plan.shortest + self.final_run.overhead if self.final_run.beside else 0.0

    def can_promote(self) -> bool:
        """Whether there is work for a search that may try no new configuration."""
        return self.budget.timed and any(self._promotions(0, self.plan, self.plan.first, only=True))

    def worth_resuming(self) -> set[str]:
        """The paused runs whose checkpoints may be needed: a few from the two highest levels."""
        if not self.budget.timed:
            return set()
        level, _ = self.plan.at(self.budget.spent)
        runs = list(self.leaderboard.finalists)
        for one in (level, self.levels.below(level)):
            deserving = [] if one is None else self.levels.deserving(one)
            waiting = [run for run in deserving if run.number not in self._taken_up]
            runs += waiting[: 2 * policy.FINALISTS + self.cores.slots]
        return {run.name for run in runs if run.number not in self._taken_up}

    def continued(self, run: Trial, number: int) -> Trial:
        """The same run, going on at the final level."""
        trial = follow_up(run, number)
        if self.budget.timed and run.model in self.learners and not run.outdated:
            trial.level, trial.allowance = self.plan.final, run.seconds + self.plan.longest
        return trial

    @cached_property
    def _size(self) -> float:
        return sum(space.size for space in self.spaces.values())

    def _promotions(self, number: int, plan: Plan, level: int, *, only: bool) -> Iterator[Trial]:
        """The most deserving first. If there are `only` these to run, later turns come early."""
        for one in range(level, plan.final + 1 if only else level + 1):
            for run in self._candidates(plan, one):
                if promoted := self._promoted(run, number, one, plan.seconds(one)):
                    yield promoted
        for run in self.leaderboard.finalists[:1] if only else ():
            if promoted := self._promoted(run, number, plan.final, None):
                yield promoted

    def _candidates(self, plan: Plan, level: int) -> Iterator[Trial]:
        if level == plan.final and (best := self._best_learner):
            yield best
        if (below := self.levels.below(level)) is not None:
            # Below the first level are only the runs that were timed.
            yield from self.levels.deserving(below, everyone=below < plan.first)

    def _promoted(self, run: Trial, number: int, level: int, seconds: float | None) -> Trial | None:
        """Wider and anew if that would level off in time; else on from where it paused."""
        if run.number in self._taken_up or run.model not in self.learners:
            return None
        trial = replace(follow_up(run, number), level=level, allowance=seconds)
        if seconds and run.origin != "default":
            threads = self.final_run.threads if level == self.plan.final else self.cores.threads
            left = self._within_deadline(seconds, threads) * speed_up(threads, run.threads)
            growth = max(1, affordable_growth(run, left))
            trial.params = self.spaces[run.model].resized(run.params, growth)
            faster = threads > run.threads and run.is_paused
            # Sums differ with the threads, so a run that changes them begins anew.
            if trial.params != run.params or (faster and left >= policy.GROWTH * run.curve[-1][2]):
                return replace(trial, threads=threads)
        longer = (seconds or math.inf) >= _WORTH_RESUMING * run.curve[-1][2]
        # One that ended by itself on few users must still be scored on the others.
        unfinished = run.is_paused or (run.is_sampled and level > (run.level or 0))
        return trial if unfinished and longer else None

    @property
    def _steps_are_slow(self) -> bool:
        return bool(
            self.measured and policy.AMPLE_STEPS * self.measured[1] > self.budget.longest_run
        )

    @property
    def _best_learner(self) -> Trial | None:
        runs = (run for model, run in self.leaderboard.leaders.items() if model in self.learners)
        return min(runs, key=lambda run: run.rank, default=None)

    def _placed(self, trial: Trial, plan: Plan, level: int) -> Trial:
        """A new configuration, with its level and a width to suit."""
        space = self.spaces[trial.model]
        if trial.model not in self.learners or min(self.budget.trials, self._size) == 1:
            return trial
        if trial.origin == "default":
            return replace(trial, allowance=self._default_seconds)
        if trial.params == space.earlier_winner:
            return replace(trial, allowance=plan.longest)
        if not self.measured:
            trial.params = space.resized(trial.params, 0)
            return replace(trial, level=0, allowance=plan.longest, steps=policy.FEWEST_STEPS)
        trial = replace(trial, level=level, allowance=plan.seconds(level))
        if WIDTH in trial.params and (trial.origin == "start" or level < plan.final):
            width = self._width(
                trial, self._within_deadline(plan.seconds(level), self.cores.threads)
            )
            trial.params = space.resized(trial.params, width / trial.params[WIDTH])
        return trial

    def _within_deadline(self, seconds: float, threads: int) -> float:
        """A run that trains longer than the leaders did brings the deadline on, for its refit."""
        now, refit = self.budget.clock(), policy.MARGIN * self.budget.refit_ratio
        leaders = self.leaderboard.leaders.values()
        trained = max((run.result.train_seconds for run in leaders), default=0)
        left, whole = self.deadline - now, self.final_run.latest_end(0, threads) - now
        return max(0, min(seconds, left, min(left + refit * trained, whole) / (1 + refit)))

    def _default_is_due(self, plan: Plan, level: int) -> bool:
        """Late, and not at all if it would be cut far too short to be a rival."""
        if math.isfinite(min(self.budget.trials, self._size)):
            return True
        enough = self._default_seconds >= 2 * policy.ENOUGH_STEPS * plan.step_seconds
        return enough and level >= max(1, plan.final - 2)

    @property
    def _default_seconds(self) -> float:
        return (
            policy.DEFAULT_TRIAL_SHARE * min(self.cores.slots, policy.GROWTH) * self.budget.seconds
        )

    def _width(self, trial: Trial, seconds: float) -> float:
        """That of its model's best run at its level, or what a known run says would be in time."""
        assert trial.level is not None and self.measured
        if peer := self.levels.best(trial.model, trial.level):
            return float(peer.params[WIDTH])
        if run := self.levels.best(trial.model, self.levels.below(trial.level) or 0):
            return float(run.params[WIDTH] * max(1, affordable_growth(run, seconds)))
        width, step_seconds = self.measured
        return width * growth_within(policy.ENOUGH_STEPS * step_seconds, seconds)
