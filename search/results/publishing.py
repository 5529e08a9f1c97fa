"""When the folder's export is replaced, and in what order its files are written."""

from typing import Any

from search.results import export
from search.results.report.page import write_report
from search.results.summary import summarise
from search.results.verdict import verdict
from search.selection.baselines import BaselineTask
from search.selection.outcome import Findings
from search.storage.files import read_json, write_json
from search.storage.store import export_basis
from search.tuning.follow_ups import last_run
from search.tuning.scheduler import Director
from trainables.training.fold_in import FOLDING_LOSS


class Publisher:
    def __init__(self, director: Director, baselines: BaselineTask) -> None:
        self.director, self.baselines, self.store = director, baselines, director.store
        self.plan, self.folder, self.standings = director.plan, director.folder, director.standings

    def standing(self) -> dict[str, Any] | None:
        """The folder's summary, if its export is whole and another would be no better."""
        if not (summary := self.store.exported):
            return None
        interrupted, stored = self.director.interrupted.is_set(), summary["basis"]
        if summary["format_version"] == 1:
            same = (summary["trials"], stored["options"]) == (
                self.standings.counts,
                self._options(),
            )
            return summary if interrupted or (same and not summary["interrupted"]) else None
        if not (self.director.unfinished or self.standings.leader):
            return None
        basis = self._basis()
        if interrupted:
            # A hurried export has the held-out rows only folded in.
            worth = summary["valid"][self.plan.metric] * (
                1 + FOLDING_LOSS * self.store.was_retrained
            )
            better = worth >= self.director.leader.result.score
            return summary if better or stored["leader"] == basis["leader"] else None
        short_of = summary["short_of"]
        more_time = short_of is not None and self.director.budget.seconds > short_of
        same = all(stored[name] == value for name, value in basis.items())
        return summary if same and not (more_time or summary["interrupted"]) else None

    def refresh(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Keep the export, and bring what follows from the trials up to date."""
        if summary["format_version"] > 1:
            write_json(self.folder.summary, self._with_verdict(summary))
        return self._finish()

    def replace(self, findings: Findings, seconds: dict[str, float]) -> dict[str, Any]:
        winner, budget, new = findings.winner.record, self.director.budget, findings.export
        interrupted, earlier = self.director.interrupted.is_set(), self.store.exported
        refitted = findings.winner.finals[0].refitted
        served: dict[str, Any]
        if new:
            served = {"method": new.served and new.served.method, "problem": new.problem}
        else:
            assert earlier is not None
            served = earlier["served"]
        waiting = findings.passed_over or (winner if served["method"] == "fold-in" else None)
        served = served | {
            "passed_over": findings.passed_over and findings.passed_over.title,
            "more_seconds": waiting and self.director.timetable.extension_to_retrain(waiting),
        }
        hasty = findings.curtailed or waiting or served["problem"]
        settled = not (interrupted or served["problem"])
        summary = summarise(self.plan, findings) | {
            "served": served,
            "test_looks": self.store.winners_tested,
            "interrupted": interrupted,
            "seconds": seconds,
            "basis": self._basis()
            | {"export": settled and export_basis(winner, refitted, self.plan)},
            # The time that the search had, if more would have let it do more after the trials.
            "short_of": budget.seconds if hasty and budget.timed else None,
        }
        summary = self._with_verdict(summary)
        if new:
            with export.staged(self.folder) as path:
                summary["files"] = export.write_winner(path, self.plan, winner, refitted, new)
                write_json(path / self.folder.summary.name, summary)
        elif earlier:
            write_json(self.folder.summary, summary | {"files": earlier["files"]})
        if not interrupted:
            self.store.note_winner(winner, [one.record for one in findings.finalists])
            self.store.keep_weights(
                self.standings.kept | {r.name for r in self.director.follow_ups}
            )
        return self._finish()

    def _with_verdict(self, summary: dict[str, Any]) -> dict[str, Any]:
        plan, trial, leader = self.plan, summary["trial"], self.director.leader
        records = self.director.study.records
        record = leader if trial in (None, leader.number) else records[trial]
        summary = summary | {"trials": self.standings.counts}
        return summary | {"verdict": verdict(summary, last_run(record, records), plan)}

    def _finish(self) -> dict[str, Any]:
        export.write_leaders(self.folder, self.plan, self.standings.leaders.values())
        write_report(self.folder, self.standings.finished)
        return read_json(self.folder.summary)

    def _basis(self) -> dict[str, Any]:
        """All that the closing stage's findings follow from."""
        leader = self.director.leader
        return {
            "leader": [leader.number, leader.result.step],
            "trials": sorted(self.standings.kept),
            "baselines": {name: one.params for name, one in self.baselines.found.best.items()},
            "tried": self.baselines.found.tried,
            "options": self._options(),
            "unwanted": self.plan.dataset.unwanted_digest,
        }

    def _options(self) -> list[Any]:
        plan = self.plan
        return [plan.refit, plan.reruns, plan.blend, plan.baselines]
