"""When the folder's export is replaced, and in what order its files are written."""

from typing import Any

from search import export
from search.baselines import BaselineTask
from search.confirm import Findings
from search.director import Director
from search.files import read_json, write_json
from search.reporting.page import write_report
from search.summary import summarise
from search.verdict import verdict


class Publisher:
    def __init__(self, director: Director, baselines: BaselineTask) -> None:
        self.director, self.baselines = director, baselines
        self.plan, self.folder, self.standings = director.plan, director.folder, director.standings

    def standing(self) -> dict[str, Any] | None:
        """The folder's summary, if to export again would give nothing better."""
        if not (self.folder.summary.exists() and (self.folder.path / "best.yaml").exists()):
            return None
        summary, basis = read_json(self.folder.summary), self._basis()
        if self.director.interrupted.is_set():
            better = summary["valid"][self.plan.metric] >= self.director.leader.result.score
            return summary if better or summary["basis"]["leader"] == basis["leader"] else None
        short_of = summary["short_of"]
        more_time = short_of is not None and self.director.budget.seconds > short_of
        same = summary["basis"] == basis and not summary["interrupted"]
        return summary if same and not more_time else None

    def replace(self, findings: Findings, seconds: dict[str, float]) -> dict[str, Any]:
        winner, budget = findings.winner, self.director.budget
        export.write_winner(self.folder, self.plan, winner.record, winner.finals[0])
        return summarise(self.plan, findings) | {
            "interrupted": self.director.interrupted.is_set(),
            "seconds": seconds,
            "basis": self._basis(),
            # The time that the search had, if more would have let more be confirmed.
            "short_of": budget.seconds if findings.curtailed and budget.timed else None,
        }

    def seal(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Write the summary, with what follows from the trials as they now stand."""
        plan, trial, leader = self.plan, summary["trial"], self.director.leader
        record = leader if trial in (None, leader.number) else self.director.study.records[trial]
        summary["trials"] = self.standings.counts
        alone = len(plan.entrants) == 1
        summary["verdict"] = verdict(summary, record, plan.entrants[record.model], alone=alone)
        export.write_leaders(self.folder, plan, self.standings.leaders.values())
        write_json(self.folder.summary, summary)
        write_report(self.folder, self.standings.finished)
        return read_json(self.folder.summary)

    def _basis(self) -> dict[str, Any]:
        """All that the closing stage's findings follow from."""
        plan, leader = self.plan, self.director.leader
        return {
            "leader": [leader.number, leader.result.step],
            "trials": sorted(self.standings.kept),
            "baselines": {name: one.params for name, one in self.baselines.found.best.items()},
            "options": [plan.refit, plan.reruns, plan.blend, plan.baselines],
        }
