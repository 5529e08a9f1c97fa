"""How much of the closing stage fits in the time: the blend, the reruns and the test."""

import heapq
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from search.config.budget import MARGIN, Budget
from search.config.search_config import Plan
from search.storage.store import Store
from search.storage.trial import NO_TRIAL, Record
from search.tuning.leaderboard import Standings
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

    finalists: list[Record]
    reruns: int
    seconds: float
    # There was not the time for all that was wanted.
    curtailed: bool = False


class Timetable:
    """What the folder has stored already costs nothing."""

    def __init__(self, plan: Plan, budget: Budget, store: Store) -> None:
        self.plan, self.budget, self.store = plan, budget, store
        self.time = budget.seconds - store.exported_at
        if store.exported_at:  # starting and ending the command take much of a short extension
            self.time = max(0, min(self.time, budget.end - time.time() - 2 * _START_SECONDS))
        self.most_reruns = RERUNS if plan.reruns is None else plan.reruns
        self.slots, self.on_gpus = 1, False
        self.baselines: Sequence[Record] = ()

    def reserve(self, standings: Standings) -> float:
        """The seconds to keep back from the trials."""
        if not self.budget.timed or not standings.leader:
            return 0.0
        finalists, blending = standings.finalists, 0.0
        if members := self.members(standings, _BLEND_SHARE * self.time / MARGIN):
            blend = self.store.blend_of(members)
            if not self.store.has_blended(members):
                blend, blending = _as_one(members), self._blending(members)
            finalists = [blend, *finalists] if blend else finalists
        share = _SHARE if self.plan.reruns is None else _ASKED_SHARE
        default = standings.defaults.get(standings.leader.model)
        most = _GIVE_BACK_SHARE * self.time / MARGIN
        seconds = share * self.time / MARGIN + self.giving_back(finalists[0], most)
        return (
            MARGIN * (blending + self.design(finalists, default, seconds, most).seconds)
            + _SLACK_SECONDS
        )

    def members(self, standings: Standings, seconds: float) -> list[Record]:
        """The leading models' best trials, as many as can be blended and exported in this time."""
        ranked = sorted(standings.leaders.values(), key=lambda record: record.rank)
        members: list[Record] = []
        for record in ranked if self.plan.blend else ():
            more = [*members, record]
            if len(more) <= _MEMBERS and (
                not members or self._blending(more) + self.export(_as_one(more)) <= seconds
            ):
                members = more
        # An earlier command may have had the time for more of them.
        blended = [record for record in ranked if record.name in self.store.blended]
        if (
            len(blended) > len(members)
            and self.store.has_blended(blended)
            and blended[0] is ranked[0]
        ):
            return blended
        return members if len(members) > 1 else []

    def design(
        self, finalists: list[Record], default: Record | None, seconds: float, giving_back: float
    ) -> Design:
        """The fullest that fits. If none does, the leader is tested without a rerun.

        Training the winner on every row comes first, if it takes no longer than `giving_back`.
        """
        most = self.most_reruns
        sizes = [(n, r) for n in range(1, len(finalists) + 1) for r in range(1, most + 1)]
        if self.plan.reruns is None:
            sizes.sort(key=lambda size: (size[0] > 1, size[0] * size[1], size[1]), reverse=True)
        else:
            sizes.sort(key=lambda size: size[::-1], reverse=True)
        for count, reruns in sizes:
            design = self._timed(finalists[:count], default, reruns, giving_back)
            if design.seconds <= seconds:
                return replace(design, curtailed=(count, reruns) != sizes[0])
        return replace(self._timed(finalists[:1], default, 0, giving_back), curtailed=bool(sizes))

    def final(self, record: Record) -> float:
        return self.budget.final_seconds(record.result.train_seconds, record.closing_seconds)

    def export(self, record: Record) -> float:
        return self.budget.export_seconds(record.result.train_seconds, record.closing_seconds)

    def on_every_row(self, record: Record) -> float:
        """Training it again with the held-out rows."""
        return self.budget.give_back_ratio * record.result.train_seconds + record.closing_seconds

    def can_retrain(self, record: Record, seconds: float) -> bool:
        """Whether it can be trained on every row in this time. What is quick is always done."""
        return not self.is_slow(record) or _START_SECONDS + self.on_every_row(record) <= seconds

    def finishing(self, record: Record, seconds: float) -> float:
        """What a winner's own test and export take, if so many seconds are left."""
        testing, giving_back = (
            self.final(record),
            self.giving_back(record, seconds - _START_SECONDS),
        )
        work = max(testing, giving_back) if self.slots > 1 else testing + giving_back
        return work + _START_SECONDS * self.is_slow(record)

    def is_slow(self, record: Record) -> bool:
        """Whether that training is worth waiting for a worker."""
        return bool(self.budget.give_back_ratio) and self.on_every_row(record) > _START_SECONDS

    def extension_to_retrain(self, record: Record) -> float:
        """About how much more `--time` would have room for that."""
        return MARGIN * self.on_every_row(record) / _GIVE_BACK_SHARE + 5 * _START_SECONDS

    def giving_back(self, record: Record, most: float) -> float:
        """That, if it takes no longer than `most`; else folding those rows in."""
        if not self.budget.give_back_ratio:
            return 0.0
        refit, most = self.on_every_row(record), max(most, _START_SECONDS)
        if self.store.is_exported(record, self.plan):
            return refit if self.store.was_folded and refit <= most else 0.0
        return refit if refit <= most else record.closing_seconds

    def _timed(
        self, finalists: list[Record], default: Record | None, reruns: int, giving_back: float
    ) -> Design:
        store, records = self.store, {r.name: r for r in (*finalists, default) if r}.values()
        training = self._span(
            r.result.train_seconds + r.closing_seconds
            for r in records
            for _ in range(store.reruns(r) - (r.name in store.lost), reruns * r.seeded)
        )

        def tests(record: Record) -> list[float]:
            seeds = range(1 + reruns * record.seeded)
            return [
                self.final(record) for n in seeds if not store.is_tested(record, n, self.plan.refit)
            ]

        rivals = [seconds for r in (*self.baselines, default) if r for seconds in tests(r)]
        testing = max(
            self._span([*tests(one), self.giving_back(one, giving_back), *rivals])
            for one in self._may_win(finalists)
        )
        work = training + testing
        return Design(finalists, reruns, work and _START_SECONDS + work)

    def _may_win(self, finalists: list[Record]) -> list[Record]:
        """Among the same finalists as last time, the same one wins."""
        known = all(self.store.was_finalist(record) for record in finalists)
        return [self.store.winner] if known and self.store.winner else finalists

    def _blending(self, members: Sequence[Record]) -> float:
        """Each member is fitted and scored twice: for the weights, and to validate the blend."""
        lost = (r.result.train_seconds for r in members if r.name in self.store.lost)
        return 2 * sum(record.closing_seconds for record in members) + sum(lost)

    def _span(self, jobs: Iterable[float]) -> float:
        """How long these take side by side, the longest first."""
        ends = [0.0] * max(1, self.slots)
        for seconds in sorted(filter(None, jobs), reverse=True):
            heapq.heapreplace(ends, ends[0] + seconds + _GPU_START_SECONDS * self.on_gpus)
        return max(ends)


def _as_one(members: Sequence[Record]) -> Record:
    """Stands in for their blend, with its costs."""
    training = math.fsum(record.result.train_seconds for record in members)
    return Record(
        number=NO_TRIAL,
        model=BLEND,
        params={},
        best=replace(members[0].result, train_seconds=training),
        closing_seconds=sum(record.closing_seconds for record in members),
        seeded=any(record.seeded for record in members),
    )
