"""`--warm-start`: the configurations of an earlier folder that a search tries first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from search.config.policy import FINALISTS
from search.storage.best import Best, configurations
from search.storage.export_files import BEST
from search.storage.folder import Folder
from search.storage.study import read_journal
from trainables.errors import InputError
from trainables.model import Model

_Configurations = list[tuple[str, dict[str, Any]]]


def warm_points(
    path: Path | str | None, kinds: Mapping[str, type[Model]]
) -> tuple[dict[str, list[dict[str, Any]]], set[str]]:
    """For each model, its part in the earlier winner and then its best trials.

    The models that had such a part come with them.
    """
    if path is None:
        return {}, set()
    winner, trials = _earlier(Path(path).expanduser())
    points: dict[str, list[dict[str, Any]]] = {}
    for model, params in winner + trials:
        if model in kinds and len(own := points.setdefault(model, [])) < FINALISTS:
            point = {k: v for k, v in params.items() if k in kinds[model].Params.model_fields}
            own += [point] * (point not in own)
    if not points:
        raise InputError(f"{path} has no scored trial of {' or '.join(kinds)} to start from")
    return points, {model for model, _ in winner}


def _earlier(path: Path) -> tuple[_Configurations, _Configurations]:
    """The winner was chosen over several seeds, so it need not be the best trial."""
    file, found = path if path.is_file() else path / BEST, []
    searched = Folder(path).about.is_file()
    if file.is_file():
        try:
            best = Best.read(file)
            found = configurations(best.model, best.params)
        except InputError:
            if not searched:
                raise
    if found and not searched:
        return found, []
    trials = read_journal(Folder.of_search(path).journal)
    scored = (trial for trial in trials if trial.score is not None)
    ranked = sorted(scored, key=lambda trial: (trial.outdated, trial.rank))
    return found, [(trial.model, trial.params) for trial in ranked]
