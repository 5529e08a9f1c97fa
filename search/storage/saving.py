"""Writing an export, so that the last one stands until the next is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch

from search.storage import export_files as files
from search.storage.arrays import store_data
from search.storage.best import Best
from search.storage.files import FORMAT_VERSION, checksum, write, write_arrays, write_json
from search.storage.folder import Folder
from trainables.data.dataset import Dataset
from trainables.training.served import Served


@contextmanager
def staged(folder: Folder) -> Iterator[Path]:
    """Yields a folder for a whole export and its summary, which then replace the last ones.

    Until then the last export stands. Renaming needs no room, so a full disk cannot spoil it.
    """
    shutil.rmtree(folder.staging, ignore_errors=True)  # what a kill has left
    folder.staging.mkdir()
    try:
        yield folder.staging
        folder.summary.unlink(missing_ok=True)
        for name in (files.EMBEDDINGS, files.TESTED_WEIGHTS):
            (folder.path / name).unlink(missing_ok=True)
        for file in sorted(folder.staging.iterdir(), key=lambda f: f.name == folder.summary.name):
            file.replace(folder.path / file.name)
    finally:
        shutil.rmtree(folder.staging, ignore_errors=True)


def write_model(
    path: Path, best: Best, dataset: Dataset, tested: Served, on_every_row: Served | None = None
) -> dict[str, str]:
    """Into an empty folder. Returns each file's checksum."""
    served = on_every_row or tested
    ids = dataset.all_ids if on_every_row else dataset.ids
    metadata = {"format_version": str(FORMAT_VERSION)}
    write(path / files.WEIGHTS, safetensors.torch.save(served.weights, metadata))
    if on_every_row:
        write(path / files.TESTED_WEIGHTS, safetensors.torch.save(tested.weights, metadata))
    write_json(path / files.IDS, dict(ids))
    store_data(path / files.DATA, dataset)
    if served.vectors is not None:
        # A graph's nodes are on both of the scorer's sides.
        sides = dict(zip(ids, served.vectors, strict=False))
        names = {f"{side.removesuffix('s')}_ids": ids[side] for side in sides}
        left = getattr(dataset.training, "left", 0)
        notes = {name: n for name, n in {"left": left, "partial": served.partial}.items() if n}
        write_arrays(path / files.EMBEDDINGS, names | sides | notes)
    best.write(path / files.BEST)
    return {file.name: checksum(file) for file in sorted(path.iterdir())}
