"""A parent run for the search, with the export, and a child run for each trial."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from search.results.tracking.writer import Tracked, best_scores, score_name, winners_scores
from search.storage.trial import Trial

_SEARCH, _TRIAL, _PARENT = "graphtune.search", "graphtune.trial", "mlflow.parentRunId"
_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_BESIDE_THE_EXPORT = ("summary.json", "report.html", "trials.csv", "grid.csv")
# A comparison's searches would all create the same database and experiment at once.
_OPENING = threading.Lock()


class MlflowWriter:
    def __init__(self, store: Path | str, search: Tracked) -> None:
        self.search, self.curve = search, score_name("valid", search.metric)
        with _OPENING:
            self.client, self.experiment = _open(store)
        found = next(self._runs(f"tags.`{_SEARCH}` = '{search.id}'"), None)
        self.parent = (found or self._create(search.name, {_SEARCH: search.id})).info.run_id
        children = self._runs(f"tags.`{_PARENT}` = '{self.parent}'")
        self.runs = {int(run.data.tags[_TRIAL]): run.info for run in children}
        # By trial: how many points of its curve are stored.
        self.points: dict[int, int] = {}

    def has_ended(self, number: int) -> bool:
        return number in self.runs and self.runs[number].status != "RUNNING"

    def write_trial(self, trial: Trial) -> None:
        client, number = self.client, trial.number
        if number not in self.runs:
            tags = {_PARENT: self.parent, _TRIAL: str(number)}
            self.runs[number], self.points[number] = self._create(f"trial-{number}", tags).info, 0
        run = self.runs[number].run_id
        if number not in self.points:  # an earlier command began it
            self.points[number] = len(client.get_metric_history(run, self.curve))
        fresh = trial.curve[self.points[number] :]
        self._log(run, ((self.curve, score, epoch) for epoch, score, _ in fresh))
        self.points[number] += len(fresh)
        if trial.state not in _STATUS:
            return
        # A parameter cannot be logged twice, and those of the scorer change until the end.
        params = [Param(k, str(v)) for k, v in ({"model": trial.model} | trial.params).items()]
        facts = {name: getattr(trial, name) for name in ("state", "reason", "level", "continues")}
        notes = [RunTag(name, str(fact)[:500]) for name, fact in facts.items() if fact is not None]
        client.log_batch(run, params=params, tags=notes)
        scores = best_scores(trial) | {"seconds": trial.seconds}
        self._log(run, ((name, score, 0) for name, score in scores.items()))
        client.set_terminated(run, _STATUS[trial.state])

    def write_export(self, summary: Mapping[str, Any]) -> None:
        """An extension may have another winner, so its parameters are tags."""
        client, folder = self.client, self.search.folder
        winner = {name: summary[name] for name in ("model", "trial", "params")}
        client.log_batch(self.parent, tags=[RunTag(f"best.{k}", str(v)) for k, v in winner.items()])
        trials = sum(summary["trials"].values())
        self._log(self.parent, ((k, v, trials) for k, v in winners_scores(summary).items()))
        files = [folder / name for name in (*summary.get("files", ()), *_BESIDE_THE_EXPORT)]
        for file in filter(Path.exists, [*files, folder / f"{summary['model']}.py"]):
            client.log_artifact(self.parent, str(file), "export")

    def close(self) -> None:
        self.client.set_terminated(self.parent)

    def _create(self, name: str, tags: dict[str, str]) -> Run:
        return self.client.create_run(self.experiment, run_name=name, tags=tags)

    def _runs(self, condition: str) -> Iterator[Run]:
        page = self.client.search_runs([self.experiment], condition)
        yield from page
        while page.token:
            page = self.client.search_runs([self.experiment], condition, page_token=page.token)
            yield from page

    def _log(self, run: str, scores: Iterable[tuple[str, float, int]]) -> None:
        """Points of one epoch keep their order by their times."""
        now, points = int(1000 * time.time()), list(scores)
        metrics = [
            Metric(name, score, now - len(points) + at, step)
            for at, (name, score, step) in enumerate(points)
        ]
        self.client.log_batch(run, metrics)


def _open(store: Path | str) -> tuple[MlflowClient, str]:
    """With the experiment's id. A folder holds a database, and the artifacts beside it."""
    uri, artifacts = str(store), None
    if isinstance(store, Path):
        store.mkdir(parents=True, exist_ok=True)
        uri, artifacts = f"sqlite:///{store / 'mlflow.db'}", (store / "artifacts").as_uri()
    client, name = MlflowClient(uri), os.environ.get("MLFLOW_EXPERIMENT_NAME", "graphtune")
    if found := client.get_experiment_by_name(name):
        return client, found.experiment_id
    return client, client.create_experiment(name, artifacts)


WRITER = MlflowWriter
