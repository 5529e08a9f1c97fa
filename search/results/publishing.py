"""When the folder's export is replaced, and in what order its files are written."""

from typing import Any, cast

from search.config.search_config import SearchConfig
from search.results import export
from search.results.grid import grid_csv
from search.results.report.page import write_report
from search.results.summary import summarise
from search.results.summary_types import Serving, Summary
from search.results.verdict import verdict
from search.selection.baselines import Baselines
from search.selection.outcome import Selection
from search.storage.files import FORMAT_VERSION, read_json, write, write_json
from search.storage.saving import staged
from search.storage.store import Store
from search.tuning.follow_ups import last_run
from search.tuning.result import TuningResult
from trainables.training.fold_in import FOLDING_LOSS


class Publisher:
    """Writes a `TuningResult` and a `Selection` to the output folder."""

    def __init__(
        self,
        config: SearchConfig,
        tuned: TuningResult,
        baselines: Baselines,
        store: Store,
        interrupted: bool,
    ) -> None:
        self.config, self.tuned, self.baselines, self.store = config, tuned, baselines, store
        self.folder, self.leaderboard = store.folder, tuned.leaderboard
        self.interrupted = interrupted
        self.earlier = cast(Summary | None, store.exported)

    def export_stands(self) -> bool:
        """Whether the folder's export is whole, and another would be no better."""
        if not (summary := self.earlier):
            return False
        stored = summary["basis"]
        if summary["format_version"] == 1:
            same = summary["trials"] == self.leaderboard.counts
            same = same and stored["options"] == self._options()
            return self.interrupted or (same and not summary["interrupted"])
        if not self.tuned.has_leader:
            return False
        basis = self._basis()
        if self.interrupted:
            # A hurried export has the held-out rows only folded in.
            bonus = 1 + FOLDING_LOSS * self.store.was_retrained
            better = summary["valid"][self.config.metric] * bonus >= self.tuned.leader.result.score
            return better or stored["leader"] == basis["leader"]
        short_of = summary["short_of"]
        more_time = short_of is not None and self.tuned.budget.seconds > short_of
        same = all(stored[name] == value for name, value in basis.items())
        return same and not (more_time or summary["interrupted"])

    def refresh(self) -> Summary:
        """Keep the export, and bring what follows from the trials up to date."""
        assert self.earlier is not None
        if self.earlier["format_version"] > 1:
            write_json(self.folder.summary, self._with_verdict(self.earlier))
        return self._finish()

    def replace(self, selection: Selection, seconds: dict[str, float]) -> Summary:
        winner, budget = selection.winner.trial, self.tuned.budget
        refitted, served = selection.winner.finals[0].refitted, self._serving(selection)
        hasty = selection.curtailed or served["more_seconds"] or served["problem"]
        settled = not (self.interrupted or served["problem"])
        summary = self._with_verdict(
            {
                "format_version": FORMAT_VERSION,
                **summarise(self.config, selection),
                "served": served,
                "test_looks": self.store.winners_tested,
                "interrupted": self.interrupted,
                "seconds": seconds,
                "basis": self._basis()
                | {"export": settled and self.store.export_basis(winner, refitted)},
                "short_of": budget.seconds if hasty and budget.timed else None,
                "trials": self.leaderboard.counts,
                "verdict": [],
                "files": self.earlier.get("files", {}) if self.earlier else {},
            }
        )
        if selection.export:
            with staged(self.folder) as path:
                files = export.write_winner(path, self.config, winner, refitted, selection.export)
                write_json(path / self.folder.summary.name, summary | {"files": files})
        else:
            write_json(self.folder.summary, summary)
        if not self.interrupted:
            self.store.note_winner(winner, [one.trial for one in selection.finalists])
            self.store.keep_weights(self.leaderboard.kept | self.tuned.follow_ups)
        return self._finish()

    def _serving(self, selection: Selection) -> Serving:
        method: str | None
        if new := selection.export:
            method, problem = new.served.method if new.served else None, new.problem
        else:
            assert self.earlier is not None
            method, problem = self.earlier["served"]["method"], self.earlier["served"]["problem"]
        lacked_time = selection.passed_over or method == "fold-in"
        return {
            "method": method,
            "problem": problem,
            "passed_over": selection.passed_over.title if selection.passed_over else None,
            "more_seconds": selection.seconds_to_retrain if lacked_time else None,
        }

    def _with_verdict(self, summary: Summary) -> Summary:
        number, leader, trials = summary["trial"], self.tuned.leader, self.tuned.trials
        trial = leader if number is None or number == leader.number else trials[number]
        summary = summary | {"trials": self.leaderboard.counts}
        return summary | {"verdict": verdict(summary, last_run(trial, trials), self.config)}

    def _finish(self) -> Summary:
        export.write_leaders(self.folder, self.config, self.leaderboard.leaders.values())
        write_report(self.folder, self.leaderboard.finished)
        summary = cast(Summary, read_json(self.folder.summary))
        if self.config.grid:
            write(self.folder.path / "grid.csv", grid_csv(summary["grid"]))
        return summary

    def _basis(self) -> dict[str, Any]:
        leader = self.tuned.leader
        points = self.leaderboard.finished if self.config.grid else ()
        return {
            "leader": [leader.number, leader.result.step],
            "trials": sorted(self.leaderboard.kept | {trial.name for trial in points}),
            "baselines": {name: one.params for name, one in self.baselines.best.items()},
            "tried": self.baselines.tried,
            "options": self._options(),
            "unwanted": self.config.dataset.unwanted_digest,
        }

    def _options(self) -> list[Any]:
        config = self.config
        # Folders that are older than these do not list them.
        newer = [*sorted(config.metrics), *["compared"] * config.compared]
        return [config.refit, config.reruns, config.blend, config.baselines, *newer]
