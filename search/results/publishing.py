"""When the folder's export is replaced, and in what order its files are written."""

from typing import Any

from search.results import export
from search.results.report.page import write_report
from search.results.summary import summarise
from search.results.verdict import verdict
from search.selection.baselines import BaselineTask
from search.selection.outcome import Selection
from search.storage.files import read_json, write_json
from search.storage.store import export_basis
from search.tuning.follow_ups import last_run
from search.tuning.scheduler import Scheduler
from trainables.training.fold_in import FOLDING_LOSS


class Publisher:
    def __init__(self, scheduler: Scheduler, baselines: BaselineTask) -> None:
        self.scheduler, self.baselines, self.store = scheduler, baselines, scheduler.store
        self.config, self.folder, self.leaderboard = (
            scheduler.config,
            scheduler.folder,
            scheduler.leaderboard,
        )

    def standing(self) -> dict[str, Any] | None:
        """The folder's summary, if its export is whole and another would be no better."""
        if not (summary := self.store.exported):
            return None
        interrupted, stored = self.scheduler.interrupted.is_set(), summary["basis"]
        if summary["format_version"] == 1:
            same = (summary["trials"], stored["options"]) == (
                self.leaderboard.counts,
                self._options(),
            )
            return summary if interrupted or (same and not summary["interrupted"]) else None
        if not (self.scheduler.unfinished or self.leaderboard.leader):
            return None
        basis = self._basis()
        if interrupted:
            # A hurried export has the held-out rows only folded in.
            worth = summary["valid"][self.config.metric] * (
                1 + FOLDING_LOSS * self.store.was_retrained
            )
            better = worth >= self.scheduler.leader.result.score
            return summary if better or stored["leader"] == basis["leader"] else None
        short_of = summary["short_of"]
        more_time = short_of is not None and self.scheduler.budget.seconds > short_of
        same = all(stored[name] == value for name, value in basis.items())
        return summary if same and not (more_time or summary["interrupted"]) else None

    def refresh(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Keep the export, and bring what follows from the trials up to date."""
        if summary["format_version"] > 1:
            write_json(self.folder.summary, self._with_verdict(summary))
        return self._finish()

    def replace(self, selection: Selection, seconds: dict[str, float]) -> dict[str, Any]:
        winner, budget, new = selection.winner.trial, self.scheduler.budget, selection.export
        interrupted, earlier = self.scheduler.interrupted.is_set(), self.store.exported
        refitted = selection.winner.finals[0].refitted
        served: dict[str, Any]
        if new:
            served = {"method": new.served and new.served.method, "problem": new.problem}
        else:
            assert earlier is not None
            served = earlier["served"]
        waiting = selection.passed_over or (winner if served["method"] == "fold-in" else None)
        served = served | {
            "passed_over": selection.passed_over and selection.passed_over.title,
            "more_seconds": waiting and self.scheduler.costs.extension_to_retrain(waiting),
        }
        hasty = selection.curtailed or waiting or served["problem"]
        settled = not (interrupted or served["problem"])
        summary = summarise(self.config, selection) | {
            "served": served,
            "test_looks": self.store.winners_tested,
            "interrupted": interrupted,
            "seconds": seconds,
            "basis": self._basis()
            | {"export": settled and export_basis(winner, refitted, self.config)},
            # The time that the search had, if more would have let it do more after the trials.
            "short_of": budget.seconds if hasty and budget.timed else None,
        }
        summary = self._with_verdict(summary)
        if new:
            with export.staged(self.folder) as path:
                summary["files"] = export.write_winner(path, self.config, winner, refitted, new)
                write_json(path / self.folder.summary.name, summary)
        elif earlier:
            write_json(self.folder.summary, summary | {"files": earlier["files"]})
        if not interrupted:
            self.store.note_winner(winner, [one.trial for one in selection.finalists])
            self.store.keep_weights(
                self.leaderboard.kept | {r.name for r in self.scheduler.follow_ups}
            )
        return self._finish()

    def _with_verdict(self, summary: dict[str, Any]) -> dict[str, Any]:
        config, trial, leader = self.config, summary["trial"], self.scheduler.leader
        records = self.scheduler.study.trials
        record = leader if trial in (None, leader.number) else records[trial]
        summary = summary | {"trials": self.leaderboard.counts}
        return summary | {"verdict": verdict(summary, last_run(record, records), config)}

    def _finish(self) -> dict[str, Any]:
        export.write_leaders(self.folder, self.config, self.leaderboard.leaders.values())
        write_report(self.folder, self.leaderboard.finished)
        return read_json(self.folder.summary)

    def _basis(self) -> dict[str, Any]:
        """All that the closing stage's selection follow from."""
        leader = self.scheduler.leader
        return {
            "leader": [leader.number, leader.result.step],
            "trials": sorted(self.leaderboard.kept),
            "baselines": {name: one.params for name, one in self.baselines.found.best.items()},
            "tried": self.baselines.found.tried,
            "options": self._options(),
            "unwanted": self.config.dataset.unwanted_digest,
        }

    def _options(self) -> list[Any]:
        config = self.config
        return [config.refit, config.reruns, config.blend, config.baselines]
