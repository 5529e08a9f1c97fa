"""How much of the closing stage fits in the time: the blend, the reruns and the test."""

import heapq
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from search.config.budget import MARGIN, Budget
from search.config.search_config import SearchConfig
from search.storage.store import Store
from search.storage.trial import NO_TRIAL, Trial
from search.tuning.leaderboard import Leaderboard
from trainables.models import BLEND

RERUNS = 2
_MEMBERS = 4
# Shares of the time since the last export: for confirming, for doing so when the user has named
# the reruns, for making a blend and exporting it, and for training the winner on every row.
_SHARE, _ASKED_SHARE, _BLEND_SHARE, _GIVE_BACK_SHARE = 0.2, 0.5, 0.3, 0.25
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


class CostModel:
    """What the folder has stored already costs nothing."""

    def __init__(self, config: SearchConfig, budget: Budget, store: Store) -> None:
        self.config, self.budget, self.store = config, budget, store
        self.time = budget.seconds - store.exported_at
        if store.exported_at:  # starting and ending the command take much of a short extension
            self.time = max(0, min(self.time, budget.end - time.time() - 2 * _START_SECONDS))
        self.most_reruns = RERUNS if config.reruns is None else config.reruns
        self.slots, self.on_gpus = 1, False
        self.baselines: Sequence[Trial] = ()

    def reserve(self, leaderboard: Leaderboard) -> float:
        """The seconds to keep back from the trials."""
        if not self.budget.timed or not leaderboard.leader:
            return 0.0
        finalists, blending = leaderboard.finalists, 0.0
        if members := self.members(leaderboard, _BLEND_SHARE * self.time / MARGIN):
            blend = self.store.blend_of(members)
            if not self.store.has_blended(members):
                blend, blending = _as_one(members), self._blending(members)
            finalists = [blend, *finalists] if blend else finalists
        share = _SHARE if self.config.reruns is None else _ASKED_SHARE
        default = leaderboard.defaults.get(leaderboard.leader.model)
        most = _GIVE_BACK_SHARE * self.time / MARGIN
        seconds = share * self.time / MARGIN + self.giving_back(finalists[0], most)
        return (
            MARGIN * (blending + self.design(finalists, default, seconds, most).seconds)
            + _SLACK_SECONDS
        )

    def members(self, leaderboard: Leaderboard, seconds: float) -> list[Trial]:
        """The leading models' best trials, as many as can be blended and exported in this time."""
        ranked = sorted(leaderboard.leaders.values(), key=lambda trial: trial.rank)
        members: list[Trial] = []
        for trial in ranked if self.config.blend else ():
            more = [*members, trial]
            if len(more) <= _MEMBERS and (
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

    def finishing(self, trial: Trial, seconds: float) -> float:
        """What a winner's own test and export take, if so many seconds are left."""
        testing, giving_back = (
            self.final(trial),
            self.giving_back(trial, seconds - _START_SECONDS),
        )
        work = max(testing, giving_back) if self.slots > 1 else testing + giving_back
        return work + _START_SECONDS * self.is_slow(trial)

    def is_slow(self, trial: Trial) -> bool:
        """Whether that training is worth waiting for a worker."""
        return bool(self.budget.give_back_ratio) and self.on_every_row(trial) > _START_SECONDS

    def extension_to_retrain(self, trial: Trial) -> float:
        """About how much more `--time` would have room for that."""
        return MARGIN * self.on_every_row(trial) / _GIVE_BACK_SHARE + 5 * _START_SECONDS

    def giving_back(self, trial: Trial, most: float) -> float:
        """That, if it takes no longer than `most`; else folding those rows in."""
        if not self.budget.give_back_ratio:
            return 0.0
        refit, most = self.on_every_row(trial), max(most, _START_SECONDS)
        if self.store.is_exported(trial, self.config):
            return refit if self.store.was_folded and refit <= most else 0.0
        return refit if refit <= most else trial.closing_seconds

    def _timed(
        self, finalists: list[Trial], default: Trial | None, reruns: int, giving_back: float
    ) -> Design:
        store, trials = self.store, {r.name: r for r in (*finalists, default) if r}.values()
        training = self._span(
            r.result.train_seconds + r.closing_seconds
            for r in trials
            for _ in range(store.reruns(r) - (r.name in store.lost), reruns * r.seeded)
        )

        def tests(trial: Trial) -> list[float]:
            seeds = range(1 + reruns * trial.seeded)
            return [
                self.final(trial) for n in seeds if not store.is_tested(trial, n, self.config.refit)
            ]

        rivals = [seconds for r in (*self.baselines, default) if r for seconds in tests(r)]
        testing = max(
            self._span([*tests(one), self.giving_back(one, giving_back), *rivals])
            for one in self._may_win(finalists)
        )
        work = training + testing
        return Design(finalists, reruns, work and _START_SECONDS + work)

    def _may_win(self, finalists: list[Trial]) -> list[Trial]:
        """Among the same finalists as last time, the same one wins."""
        known = all(self.store.was_finalist(trial) for trial in finalists)
        return [self.store.winner] if known and self.store.winner else finalists

    def _blending(self, members: Sequence[Trial]) -> float:
        """Each member is fitted and scored twice: for the weights, and to validate the blend."""
        lost = (r.result.train_seconds for r in members if r.name in self.store.lost)
        return 2 * sum(trial.closing_seconds for trial in members) + sum(lost)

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
    )
