"""What selection will cost, and so how much of it fits in the time: blend, reruns and tests."""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from search.config import policy
from search.config.budget import Budget
from search.config.policy import MARGIN
from search.config.search_config import SearchConfig
from search.selection.grid import untested
from search.storage.store import Store
from search.storage.trial import NO_TRIAL, Trial
from search.tuning.leaderboard import Leaderboard
from trainables.models import BLEND

# Ray's workers import torch.
_START_SECONDS = 3.0
# A task on a GPU gets a process of its own, which starts CUDA as well.
_GPU_START_SECONDS = 5.0
# Stopping the trials.
_SLACK_SECONDS = 0.7


@dataclass(frozen=True)
class Design:
    """Who is rerun, and on how many further seeds."""

    finalists: list[Trial]
    reruns: int
    seconds: float
    # There was not the time for all that was wanted.
    curtailed: bool = False


def time_to_share(budget: Budget, exported_at: float) -> float:
    """The seconds that selection takes its shares of: those since the folder's last export."""
    if not exported_at:
        return budget.seconds
    # Starting and ending the command take much of a short extension.
    return max(0, min(budget.seconds - exported_at, budget.left - 2 * _START_SECONDS))


@dataclass(frozen=True, kw_only=True)
class CostModel:
    """What the folder has stored already costs nothing."""

    config: SearchConfig
    budget: Budget
    store: Store
    time_to_share: float
    baselines: Sequence[Trial] = ()
    # How many jobs can run at once, and on how many threads each.
    slots: int = 1
    threads: int = 1
    on_gpus: bool = False

    @property
    def most_reruns(self) -> int:
        return policy.RERUNS if self.config.reruns is None else self.config.reruns

    def reserve(self, leaderboard: Leaderboard) -> float:
        """The seconds to keep back from the trials."""
        if not self.budget.timed or not leaderboard.leader:
            return 0.0
        finalists, blending = leaderboard.finalists, 0.0
        # The share is for what a blend adds, or one member's long run would crowd out the others.
        longest = max(map(self.export, leaderboard.leaders.values()))
        room = longest + policy.BLEND_SHARE * self.time_to_share / MARGIN
        if members := self.members(leaderboard, room):
            blend = self.store.blend_of(members)
            if not self.store.has_blended(members):
                blend, blending = _as_one(members), self._blending(members)
            finalists = [blend, *finalists] if blend else finalists
        share = policy.RERUN_SHARE if self.config.reruns is None else policy.ASKED_RERUN_SHARE
        default = leaderboard.defaults.get(leaderboard.leader.model)
        most = policy.EVERY_ROW_SHARE * self.time_to_share / MARGIN
        seconds = share * self.time_to_share / MARGIN + self.giving_back(finalists[0], most)
        confirming = self.design(finalists, default, seconds, most).seconds
        return MARGIN * (blending + confirming + self.grid(leaderboard)) + _SLACK_SECONDS

    def grid(self, leaderboard: Leaderboard) -> float:
        """Testing the points of a grid."""
        points = untested(self.config, self.store, leaderboard.configurations.values())
        return self._span(map(self.final, points))

    def members(self, leaderboard: Leaderboard, seconds: float) -> list[Trial]:
        """The leading models' best trials, as many as can be blended and exported in this time."""
        ranked = sorted(leaderboard.leaders.values(), key=lambda trial: trial.rank)
        members: list[Trial] = []
        # A trained and a training-free model add more to each other than two of a kind do.
        unlike = [trial for trial in ranked if trial.seeded != ranked[0].seeded][:1]
        rest = [trial for trial in ranked[1:] if trial not in unlike]
        for trial in [*ranked[:1], *unlike, *rest] if self.config.blend else ():
            more = sorted([*members, trial], key=lambda trial: trial.rank)
            if len(more) <= policy.BLEND_MEMBERS and (
                not members or self._blending(more) + self.export(_as_one(more)) <= seconds
            ):
                members = more
        # An earlier command may have had the time for more of them.
        blended = [trial for trial in ranked if trial.name in self.store.blended]
        if (
            len(blended) > len(members)
            and self.store.has_blended(blended)
            and blended[0] is ranked[0]
        ):
            return blended
        return members if len(members) > 1 else []

    def design(
        self, finalists: list[Trial], default: Trial | None, seconds: float, giving_back: float
    ) -> Design:
        """The fullest that fits. If none does, the leader is tested without a rerun.

        Training the winner on every row comes first, if it takes no longer than `giving_back`.
        """
        most = self.most_reruns
        sizes = [(n, r) for n in range(1, len(finalists) + 1) for r in range(1, most + 1)]
        if self.config.reruns is None:
            sizes.sort(key=lambda size: (size[0] > 1, size[0] * size[1], size[1]), reverse=True)
        else:
            sizes.sort(key=lambda size: size[::-1], reverse=True)
        for count, reruns in sizes:
            design = self._timed(finalists[:count], default, reruns, giving_back)
            if design.seconds <= seconds:
                return replace(design, curtailed=(count, reruns) != sizes[0])
        return replace(self._timed(finalists[:1], default, 0, giving_back), curtailed=bool(sizes))

    def final(self, trial: Trial) -> float:
        return self.budget.final_seconds(trial.result.train_seconds, trial.closing_seconds)

    def export(self, trial: Trial) -> float:
        return self.budget.export_seconds(trial.result.train_seconds, trial.closing_seconds)

    def on_every_row(self, trial: Trial) -> float:
        """Training it again with the held-out rows."""
        return self.budget.give_back_ratio * trial.result.train_seconds + trial.closing_seconds

    def can_retrain(self, trial: Trial, seconds: float) -> bool:
        """Whether it can be trained on every row in this time. What is quick is always done."""
        return not self.is_slow(trial) or _START_SECONDS + self.on_every_row(trial) <= seconds

    def baselines_after(self, trial: Trial) -> float:
        """The baselines' tests, if its training leaves them no core."""
        if self.slots > self._slots(trial):
            return 0.0
        return self._span(seconds for one in self.baselines for seconds in self._tests(one))

    def finishing(self, trial: Trial, seconds: float) -> float:
        """What a winner's own test and export take, if so many seconds are left."""
        testing, giving_back = (
            self.final(trial),
            self.giving_back(trial, seconds - _START_SECONDS),
        )
        work = (
            max(testing, giving_back) if self.slots > self._slots(trial) else testing + giving_back
        )
        return work + _START_SECONDS * self.is_slow(trial)

    def is_slow(self, trial: Trial) -> bool:
        """Whether its training on every row is worth waiting for a worker."""
        return bool(self.budget.give_back_ratio) and self.on_every_row(trial) > _START_SECONDS

    def extension_to_retrain(self, trial: Trial) -> float:
        """About how much more `--time` would have room to train it on every row."""
        return MARGIN * self.on_every_row(trial) / policy.EVERY_ROW_SHARE + 5 * _START_SECONDS

    def giving_back(self, trial: Trial, most: float) -> float:
        """Training it on every row, if that takes at most `most`; else folding those rows in."""
        if not self.budget.give_back_ratio:
            return 0.0
        refit, most = self.on_every_row(trial), max(most, _START_SECONDS)
        if self.store.is_exported(trial, self.config.refit):
            return refit if self.store.was_folded and refit <= most else 0.0
        return refit if refit <= most else trial.closing_seconds

    def _timed(
        self, finalists: list[Trial], default: Trial | None, reruns: int, giving_back: float
    ) -> Design:
        store, trials = self.store, {r.name: r for r in (*finalists, default) if r}.values()
        training = self._span(
            seconds
            for r in trials
            for _ in range(store.reruns(r) - store.is_lost(r), reruns * r.seeded)
            for seconds in self._by_slot(r, r.result.train_seconds + r.closing_seconds)
        )
        rivals = [s for r in (*self.baselines, default) if r for s in self._tests(r, reruns)]
        testing = max(
            self._span(
                [
                    *self._tests(one, reruns),
                    *self._by_slot(one, self.giving_back(one, giving_back)),
                    *rivals,
                ]
            )
            for one in self._may_win(finalists)
        )
        work = training + testing
        return Design(finalists, reruns, work and _START_SECONDS + work)

    def _tests(self, trial: Trial, reruns: int = 0) -> list[float]:
        seeds = range(1 + reruns * trial.seeded)
        count = sum(not self.store.is_tested(trial, n, self.config.refit) for n in seeds)
        return count * self._by_slot(trial, self.final(trial))

    def _slots(self, trial: Trial) -> int:
        """How many slots' cores it trains on."""
        return min(max(1, trial.threads // self.threads), max(1, self.slots))

    def _by_slot(self, trial: Trial, seconds: float) -> list[float]:
        """A job of this trial's, and the time that its training takes from other slots."""
        return [seconds, *[max(0, seconds - trial.closing_seconds)] * (self._slots(trial) - 1)]

    def _may_win(self, finalists: list[Trial]) -> list[Trial]:
        """Among the same finalists as last time, the same one wins."""
        known = all(self.store.was_finalist(trial) for trial in finalists)
        return [self.store.winner] if known and self.store.winner else finalists

    def _blending(self, members: Sequence[Trial]) -> float:
        """Each member is fitted and scored, and then the blend is validated."""
        lost = (r.result.train_seconds for r in members if self.store.is_lost(r))
        return 1.4 * sum(trial.closing_seconds for trial in members) + sum(lost)

    def _span(self, jobs: Iterable[float]) -> float:
        """How long these take side by side, the longest first."""
        ends = [0.0] * max(1, self.slots)
        for seconds in sorted(filter(None, jobs), reverse=True):
            heapq.heapreplace(ends, ends[0] + seconds + _GPU_START_SECONDS * self.on_gpus)
        return max(ends)


def _as_one(members: Sequence[Trial]) -> Trial:
    """Stands in for their blend, with its costs."""
    training = math.fsum(trial.result.train_seconds for trial in members)
    return Trial(
        number=NO_TRIAL,
        model=BLEND,
        params={},
        best=replace(members[0].result, train_seconds=training),
        closing_seconds=sum(trial.closing_seconds for trial in members),
        seeded=any(trial.seeded for trial in members),
        threads=max(trial.threads for trial in members),
    )
