"""Who leads, kept up to date trial by trial."""

import math
from collections.abc import Iterable

from search.storage.trial import Record

FINALISTS = 3


class Standings:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.finished: list[Record] = []
        self.counts = {"complete": 0, "pruned": 0, "failed": 0}
        # The best complete trials, best first.
        self.finalists: list[Record] = []
        # By model.
        self.leaders: dict[str, Record] = {}
        self.defaults: dict[str, Record] = {}
        for record in records:
            self.add(record)

    @property
    def leader(self) -> Record | None:
        return self.finalists[0] if self.finalists else None

    @property
    def kept(self) -> set[str]:
        """The trials whose weights may yet be needed."""
        records = *self.finalists, *self.leaders.values(), *self.defaults.values()
        return {record.name for record in records}

    def including(self, record: Record) -> "Standings":
        """The top of the standings, were this running trial to end now."""
        top = Standings()
        top.finalists, top.leaders = self.finalists, dict(self.leaders)
        top.defaults = dict(self.defaults)
        top._place(record)
        return top

    def score_to_keep(self, record: Record) -> float:
        """Below this, a trial's weights would not be kept."""
        own = self.leaders.get(record.model)
        if record.origin == "default" or own is None or len(self.finalists) < FINALISTS:
            return -math.inf
        return min(own.result.score, self.finalists[-1].result.score)

    def add(self, record: Record) -> None:
        self.finished.append(record)
        self.counts[record.state] += 1
        if record.score is not None and not record.outdated:
            self._place(record)

    def _place(self, record: Record) -> None:
        if record.origin == "default":
            self.defaults[record.model] = record
        if record.state != "pruned":
            ranked = sorted([*self.finalists, record], key=lambda r: r.rank)
            # A configuration that ran twice, as when it was continued, takes one place.
            twins = [r for r in ranked if (r.model, r.params) == (record.model, record.params)]
            self.finalists = [r for r in ranked if r not in twins[1:]][:FINALISTS]
            if record.beats(self.leaders.get(record.model)):
                self.leaders[record.model] = record
