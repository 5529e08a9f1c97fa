"""How much of the closing stage fits in the time: the blend, the reruns and the test."""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from search.budget import MARGIN, Budget
from search.plan import Plan
from search.record import NO_TRIAL, Record
from search.standings import Standings
from trainables.models import BLEND

RERUNS = 2
_MEMBERS = 4
# Shares of the time since the last export: for confirming, for doing so when the user has named
# the reruns, and for making a blend and exporting it.
_SHARE, _ASKED_SHARE, _BLEND_SHARE = 0.2, 0.5, 0.3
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
    def __init__(self, plan: Plan, budget: Budget, exported_at: float) -> None:
        self.plan, self.budget = plan, budget
        self.time = budget.seconds - exported_at
        # How many reruns of each trial the folder has already.
        self.stored: dict[str, int] = {}
        self.slots, self.on_gpus = 1, False
        self.baselines: Sequence[Record] = ()

    def reserve(self, standings: Standings) -> float:
        """The seconds to keep back from the trials."""
        if not self.budget.timed or not standings.leader:
            return 0.0
        finalists, blending = standings.finalists, 0.0
        if members := self.members(standings, _BLEND_SHARE * self.time / MARGIN):
            finalists, blending = [_as_one(members), *finalists], self._blending(members)
        share = _SHARE if self.plan.reruns is None else _ASKED_SHARE
        default = standings.defaults.get(standings.leader.model)
        design = self.design(finalists, default, share * self.time / MARGIN)
        return MARGIN * (blending + design.seconds) + _SLACK_SECONDS

    def members(self, standings: Standings, seconds: float) -> list[Record]:
        """The leading models' best trials, as many as can be blended and exported in this time."""
        members: list[Record] = []
        for record in sorted(standings.leaders.values(), key=lambda record: record.rank):
            more = [*members, record]
            if len(more) <= _MEMBERS and (
                not members or self._blending(more) + self.final(_as_one(more)) <= seconds
            ):
                members = more
        return members if self.plan.blend and len(members) > 1 else []

    def design(self, finalists: list[Record], default: Record | None, seconds: float) -> Design:
        """The fullest that fits. If none does, the leader is tested without a rerun."""
        most = RERUNS if self.plan.reruns is None else self.plan.reruns
        sizes = [(n, r) for n in range(1, len(finalists) + 1) for r in range(1, most + 1)]
        if self.plan.reruns is None:
            sizes.sort(key=lambda size: (size[0] > 1, size[0] * size[1], size[1]), reverse=True)
        else:
            sizes.sort(key=lambda size: size[::-1], reverse=True)
        for count, reruns in sizes:
            design = self._timed(finalists[:count], default, reruns)
            if design.seconds <= seconds:
                return replace(design, curtailed=(count, reruns) != sizes[0])
        return replace(self._timed(finalists[:1], default, 0), curtailed=bool(sizes))

    def final(self, record: Record) -> float:
        return self.budget.final_seconds(record.result.train_seconds, record.closing_seconds)

    def _timed(self, finalists: list[Record], default: Record | None, reruns: int) -> Design:
        seeds = {record.name: reruns * record.seeded for record in (*finalists, default) if record}
        rerun = {record.name: record for record in (*finalists, default) if record}.values()
        training = self._span(
            r.result.train_seconds + r.closing_seconds
            for r in rerun
            for _ in range(self.stored.get(r.name, 0), seeds[r.name])
        )
        rivals = [self.final(record) for record in self.baselines]
        if default:
            rivals += [self.final(default)] * (1 + seeds[default.name])
        testing = max(
            self._span([*[self.final(one)] * (1 + seeds[one.name]), *rivals]) for one in finalists
        )
        return Design(finalists, reruns, _START_SECONDS + training + testing)

    def _blending(self, members: Sequence[Record]) -> float:
        """Each member is fitted and scored twice: for the weights, and to validate the blend."""
        return 2 * sum(record.closing_seconds for record in members)

    def _span(self, jobs: Iterable[float]) -> float:
        """How long these take side by side, the longest first."""
        ends = [0.0] * max(1, self.slots)
        for seconds in sorted(jobs, reverse=True):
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
