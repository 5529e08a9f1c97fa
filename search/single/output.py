"""The folder that `search.train --out` writes. It opens as a search's does."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from search.single.job import Job
from search.single.training import Trained
from search.storage.best import Best
from search.storage.files import write, write_json
from search.storage.folder import Folder, locked
from search.storage.saving import staged, write_model
from trainables.errors import InputError

# Marks a folder as one that a later training may replace.
_MARK = ".trained"


def require_free(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file; name a folder with --out")
    if Folder(path).about.exists():
        raise InputError(f"{path} holds a search, whose export would be lost; choose another --out")
    if not (path / _MARK).exists() and Folder(path).has_files():
        raise InputError(f"{path} holds other files; choose a new or empty folder with --out")


@contextmanager
def claimed(path: Path) -> Iterator[Folder]:
    require_free(path)
    with locked(path, "another command is writing to"):
        require_free(path)
        yield Folder(path)


def save(folder: Folder, job: Job, trained: Trained, every_row: bool) -> None:
    assert trained.model is not None
    recipe, facts, dataset = job.recipe, trained.facts, trained.dataset
    best = Best.of(
        recipe,
        dataset,
        dataset.source,
        valid=facts["valid"],
        trial=None,
        best_epoch=facts["best_epoch"],
        best_step=trained.steps,
        steps_per_epoch=trained.steps_per_epoch,
        validate_every=trained.validate_every,
        refit=facts["refit"],
        all_rows=every_row,
        threads=job.threads,
        device=job.device,
    )
    write(folder.path / _MARK, "")
    with staged(folder) as path:
        if recipe.code is not None:
            write(path / f"{recipe.model}.py", recipe.code)
        files = write_model(path, best, dataset, trained.model)
        data = {"name": dataset.source.name, "fingerprint": dataset.fingerprint}
        about = {
            "metric": recipe.metric,
            "all_rows": every_row,
            "data": data | dataset.survey.totals,
        }
        write_json(path / folder.summary.name, facts | about | {"files": files})
