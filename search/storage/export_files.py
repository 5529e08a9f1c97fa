"""Reading the files of an export, and telling whether they are whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from numpy.typing import NDArray
from torch import Tensor

from search.storage.best import Best
from search.storage.files import DAMAGE, checksum, read_json
from search.storage.folder import Folder
from trainables.errors import InputError

BEST, IDS, DATA, EMBEDDINGS = "best.yaml", "ids.json", "data.npz", "embeddings.npz"
WEIGHTS, TESTED_WEIGHTS = "weights.safetensors", "tested.safetensors"


def remedy(folder: Path) -> str:
    """For a damaged export."""
    command = "its search" if Folder(folder).about.exists() else "the command that made the folder"
    return f"run {command} again to write it anew"


@contextmanager
def naming(file: Path) -> Iterator[Path]:
    """Turns whatever goes wrong in reading the file into an error that names it."""
    try:
        yield file
    except DAMAGE as error:
        problem = "is damaged" if file.exists() else "is missing"
        detail = isinstance(error, InputError) and file.suffix == ".yaml" and file.exists()
        raise InputError(
            f"{error if detail else f'{file} {problem}'}; {remedy(file.parent)}"
        ) from None


def read_arrays(file: Path) -> dict[str, NDArray[Any]]:
    with naming(file), np.load(file, allow_pickle=False) as saved:
        return dict(saved)


def read_weights(file: Path) -> dict[str, Tensor]:
    with naming(file):
        return safetensors.torch.load_file(file)


def whole_export(folder: Folder) -> dict[str, Any] | None:
    """The summary, if every file of the export is as it was written."""
    path = folder.path
    try:
        summary = read_json(folder.summary)
        if summary["format_version"] > 1:
            same = (checksum(path / name) == sum_ for name, sum_ in summary["files"].items())
            return summary if all(same) else None
        # Format 1 has no checksums.
        Best.read(path / BEST), read_json(path / IDS), read_arrays(path / DATA)
        if read_weights(path / WEIGHTS) and summary["model"] != "blend":
            read_arrays(path / EMBEDDINGS)
        return summary
    except DAMAGE:
        return None
