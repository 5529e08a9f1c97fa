"""The Python interface, which the commands use too. Heavy libraries are imported on first use."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from search.config.options import Options, checked
from trainables.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from scipy.sparse import sparray
    from torch_geometric.data import Data, HeteroData

    from search.serving.fitted import Fitted

_DEFAULT_SECONDS = 180.0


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
    summary: dict[str, Any]

    def load(self) -> "Fitted":
        return load(self.folder)


def search(
    model: str | Sequence[str] | None = None,
    data: "str | Path | pd.DataFrame | pa.Table | sparray | Data | HeteroData | None" = None,
    **options: Unpack[Options],
) -> Result:
    """Search `model` on `data`, or go on with that search, and export the winner.

    What is left out is taken from the output folder's search; in a new one the model is `auto`.

    Raises `InputError` for bad input, and `SearchError` if the search ran and has no winner.
    """
    started, options = time.time(), checked(options)

    from search.config.budget import Budget
    from search.config.build import build_config
    from search.execution import cluster
    from search.execution.resources import Machines
    from search.pipeline import run_search
    from trainables.training.final import give_back_ratio, refit_ratio

    machines = Machines(
        address=cluster.find_address(options.get("address")),
        cpus_per_trial=options.get("cpus_per_trial"),
        gpus_per_trial=options.get("gpus_per_trial"),
    )
    config, out = build_config(model, data, options)
    limits = checked({name: config.request.get(name) for name in ("trials", "time")})
    budget = Budget(
        trials=limits.get("trials", math.inf),
        seconds=float(limits.get("time", math.inf if limits else _DEFAULT_SECONDS)),
        start=started,
        refit_ratio=refit_ratio(config.dataset) if config.refit else 0,
        give_back_ratio=give_back_ratio(config.dataset),
        checkpoint_every=float(options.get("checkpoint_every", Budget.checkpoint_every)),
    )
    summary = run_search(config, out, budget, machines)
    named = ("model", "params", "valid", "test", "verdict", "interrupted")
    return Result(out, **{name: summary[name] for name in named}, summary=summary)


def load(folder: Path | str, *, tested: bool = False) -> "Fitted":
    """The model that a search exported. Neither Ray nor the original data is needed.

    With `tested`, it is the model as it was tested, before it took in the held-out rows.
    """
    from search.serving.fitted import Fitted

    return Fitted(Path(folder).expanduser(), tested)


def report(folder: Path | str) -> Path:
    """Write the folder's report.html anew, even while its search runs."""
    from search.results.report.page import write_report
    from search.storage.folder import Folder
    from search.storage.study import read_journal

    found = Folder.of_search(folder)
    if found.summary.exists() and not found.journal.exists():
        raise InputError(f"{found.journal} is missing, and the report is made from it")
    return write_report(found, read_journal(found.journal))
