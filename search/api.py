"""The Python interface, which the commands use too. Heavy libraries are imported on first use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import time as clock
from typing import TYPE_CHECKING, Any, Unpack

from search.config.options import Options, checked
from search.tuning.callbacks import Callback, UserCallbacks
from trainables.errors import InputError
from trainables.log import showing_progress

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from ray import tune
    from scipy.sparse import sparray
    from torch_geometric.data import Data, HeteroData

    from search.comparison.outcome import Comparison
    from search.results.summary_types import Summary
    from search.serving.fitted import Fitted

    type Table = str | Path | pd.DataFrame | pa.Table | sparray | Data | HeteroData

__all__ = ["Callback", "Result", "compare", "load", "report", "retrain", "search"]


@dataclass(frozen=True)
class Result:
    folder: Path
    model: str
    params: dict[str, Any]
    valid: dict[str, float]
    test: dict[str, float]
    verdict: list[str]
    # If so, the export is the best trial so far.
    interrupted: bool
    # All of summary.json.
    summary: "Summary"

    def load(self) -> "Fitted":
        return load(self.folder)


def search(
    model: str | Sequence[str] | None = None,
    data: "Table | None" = None,
    *,
    callbacks: "Iterable[Callback | tune.Callback]" = (),
    **options: Unpack[Options],
) -> Result:
    """Search `model` on `data`, or go on with that search, and export the winner.

    What is left out is taken from the output folder's search; in a new one the model is `auto`.

    Raises `InputError` for bad input, and `SearchError` if the search ran and has no winner.
    """
    started, options = clock(), checked(options)

    from search.execution.environment import import_ray

    import_ray(joining=bool(options.get("address")))

    from search.config.budget import Budget
    from search.config.build import build_config
    from search.execution.workers import find_machines
    from search.pipeline import run_search
    from search.storage.study import quiet_optuna

    ours, tunes = _sorted_callbacks(callbacks)
    with showing_progress(), quiet_optuna():
        machines = find_machines(options)
        config, out = build_config(model, data, options, machines.precision)
        budget = Budget.of(config, clock, started, options.get("checkpoint_every"))
        summary = run_search(config, out, budget, machines, UserCallbacks(ours), tunes)
    return Result(
        folder=out,
        model=summary["model"],
        params=summary["params"],
        valid=summary["valid"],
        test=summary["test"],
        verdict=summary["verdict"],
        interrupted=summary["interrupted"],
        summary=summary,
    )


def compare(
    models: str | Sequence[str] | None = None,
    data: "Table | Sequence[str | Path] | Mapping[str, Table] | None" = None,
    *,
    seeds: int | None = None,
    **options: Unpack[Options],
) -> "Comparison":
    """Give each model the same search on each data set, and write the table of their tests.

    `data` is a list of names and paths, or maps the names that the table shows to any data.
    `time` and `trials` are for each model on each data set. What is left out is taken from the
    comparison in `out`. A search with no winner leaves its cells blank, and is in `failed`.
    """
    options = checked(options)

    from search.execution.environment import import_ray

    import_ray(joining=bool(options.get("address")))

    from search.comparison.plan import plan_comparison
    from search.comparison.running import run_comparison
    from search.execution.workers import find_machines
    from search.storage.study import quiet_optuna

    with showing_progress(), quiet_optuna():
        machines = find_machines(options)
        plan = plan_comparison(models, data, seeds, options, machines.precision)
        return run_comparison(plan, machines, clock)


def _sorted_callbacks(callbacks: Any) -> tuple[list[Callback], list[Any]]:
    """Ours, and Tune's."""
    given = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if tunes := [one for one in given if not isinstance(one, Callback)]:
        from search.execution.tune_callbacks import require_tune_callbacks

        require_tune_callbacks(tunes)
    return [one for one in given if isinstance(one, Callback)], tunes


def load(
    folder: Path | str, *, tested: bool = False, features: Path | str | None = None
) -> "Fitted":
    """The model that a search or a training exported. Neither Ray nor the original data is needed.

    With `tested`, it is the model as it was tested, before it took in the held-out rows.
    `features` is a link model's file of features, with rows for new nodes added.
    """
    from search.serving.fitted import Fitted

    return Fitted(
        Path(folder).expanduser(), tested, Path(features).expanduser() if features else None
    )


def retrain(
    export: Path | str,
    data: "Table | None" = None,
    *,
    out: Path | str,
    reading: Mapping[str, Any] | None = None,
) -> "Fitted":
    """Train an export's configuration on every row of `data`, and save it in `out`.

    `export` is a best.yaml or its folder. The data is read as it was there, but for `reading`.
    """
    from search.single import output, training
    from search.single.job import from_export
    from trainables import runtime

    output.require_free(path := Path(out).expanduser())
    with showing_progress():
        job = from_export(Path(export).expanduser(), data, reading or {}, None, every_row=True)
        with runtime.borrowed(job.threads), output.claimed(path) as folder:
            output.save(folder, job, training.on_every_row(job), every_row=True)
    return load(path)


def report(folder: Path | str) -> Path:
    """Write the folder's report.html anew, even while its search runs."""
    from search.results.report.page import write_report
    from search.storage.folder import Folder
    from search.storage.study import quiet_optuna, read_journal

    found = Folder.of_search(folder)
    if found.summary.exists() and not found.journal.exists():
        raise InputError(f"{found.journal} is missing, and the report is made from it")
    with quiet_optuna():
        return write_report(found, read_journal(found.journal))
