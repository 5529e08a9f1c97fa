"""Non-edges that come with the data: rows labelled 0, or the files of a `negatives` folder."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from trainables.data.dataset import Survey
from trainables.data.readers.archive import File, open_file
from trainables.data.readers.folders import entries, part_named
from trainables.data.readers.pairs import Events, NonEdges, read_events
from trainables.data.source import Source
from trainables.errors import InputError

FOLDER = "negatives"


def add_non_edges(path: Path, tables: list[Events], source: Source, survey: Survey) -> None:
    """To the held-out tables of a split or, if the source asks for it, to the only table."""
    if source.non_edges not in (None, "given"):
        return
    parts = dict(zip(("test", "valid"), tables[:0:-1], strict=False))
    files = _files(path / FOLDER) if parts and (path / FOLDER).is_dir() else {}
    for part in files.keys() - parts.keys():
        raise InputError(f"{files[part]} has non-edges for a {part} file that the folder lacks")
    # A row that a rating or a kind of event left out is a non-edge only if the user says so.
    by_label = source.non_edges or (parts and source.min_rating is None and not source.events)
    for part, table in (parts or {"": tables[0]}).items():
        if part in files:
            table.non_edges = _read(open_file(files[part]), table, source, survey)
            survey.files.append(f"{FOLDER}/{files[part].name}: {_counted(table.non_edges)}")
        elif by_label and table.unwanted:
            table.non_edges = NonEdges(*table.unwanted)
    if source.non_edges and not any(table.non_edges for table in tables):
        raise InputError(
            "--non-edges given: the data has no held-out rows labelled 0, "
            f"and no {FOLDER}/valid.* or {FOLDER}/test.* beside its split"
        )


def _files(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in filter(Path.is_file, entries(folder)):
        if (part := part_named(file.name)) in found:
            raise InputError(f"{folder} has both {found[part].name} and {file.name}; keep one")
        if part in ("valid", "test"):
            found[part] = file
    return found


def _read(file: File, table: Events, source: Source, survey: Survey) -> NonEdges:
    file.name = f"{FOLDER}/{file.name}"
    if file.suffix != ".npy":
        plain = Source(location=file.name, split="random", encoding=source.encoding)
        rows = read_events(file, plain, "link", found := Survey(), every_row=True)
        survey.notes += [f"{file.name}: left out {n:,} {why}" for why, n in found.dropped.items()]
        return NonEdges(rows.left, rows.right)
    try:
        array = np.load(io.BytesIO(file.content), allow_pickle=False)
    except (ValueError, EOFError):
        raise InputError(f"{file.name} is not a whole array of plain values") from None
    edges = len(table.left)
    fits = array.shape[-1:] == (2,) and array.shape[:-2] in ((), (edges,)) and array.ndim > 1
    if not (fits and array.size and array.dtype.kind in "iuU"):
        raise InputError(
            f"{file.name} holds {array.dtype} in the shape {array.shape}; it needs ids in "
            f"the shape (non-edges, 2), or ({edges}, non-edges, 2) to give each edge its own"
        )
    ids, codes = np.unique(array, return_inverse=True)
    text = pd.array(ids, "str")
    left, right = (pd.Series(text.take(end), name=(file.name,)) for end in codes.reshape(-1, 2).T)
    return NonEdges(left, right, each=array.shape[1] if array.ndim == 3 else 0)


def _counted(found: NonEdges) -> str:
    return (
        f"{found.each:,} non-edges for each edge"
        if found.each
        else f"{len(found.left):,} non-edges"
    )
