"""Data that is in memory, as files: so it is read by the same rules, and an export can name it."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from scipy.sparse import coo_array, issparse, save_npz

from trainables.data.dataset import Task
from trainables.data.datasets.registry import PUBLIC
from trainables.data.readers.archive import reading_as
from trainables.data.readers.formats import TWO_SIDED
from trainables.errors import InputError
from trainables.log import log

_GRAPH_FILE = re.compile(r"\.(graphml|gml|net|paj)(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


def usual_task(data: Any, features: object) -> Task:
    """The task, where neither a model nor a flag gives it."""
    if isinstance(data, str) and data in PUBLIC:
        return PUBLIC[data].task
    graph = _GRAPH_FILE.search(str(data)) if isinstance(data, str | Path) else None
    one_type = len({end for kind in getattr(data, "edge_types", ()) for end in kind[::2]}) == 1
    return "link" if graph or features or one_type or hasattr(data, "edge_index") else "recommend"


def as_files(data: Any, task: Task) -> dict[str, bytes]:
    """The pairs and then, if there are any, the features."""
    if isinstance(data, pd.DataFrame):
        return {"frame.parquet": _frame(data)}
    if hasattr(data, "__arrow_c_stream__"):
        with reading_as("a table", f"the {type(data).__name__}"):
            return {"frame.parquet": _parquet(pa.table(data))}
    if issparse(data):
        with reading_as("a matrix", f"the {type(data).__name__}"):
            return {"matrix.npz": _saved(save_npz, coo_array(data))}
    if hasattr(data, "edge_types"):
        return _typed_graph(data, task)
    if getattr(data, "edge_index", None) is None:
        raise InputError(
            "the data must be a name, a path, a DataFrame, an Arrow table, a SciPy sparse matrix, "
            f"or a PyG Data or HeteroData with an edge_index, not a {type(data).__name__}"
        )
    return {"graph.parquet": _parquet(_edges(data, ["source", "target"]))} | _features(
        [data], task, 1
    )


def _typed_graph(data: Any, task: Task) -> dict[str, bytes]:
    """A table for each type of edge, so that `sheet` chooses among them."""
    kinds = [kind for kind in data.edge_types if "edge_index" in data[kind]]
    kinds = [kind for kind in kinds if not kind[1].startswith("rev_")] or kinds
    kinds = [kind for n, kind in enumerate(kinds) if not _reverses(data, kind, kinds[:n])]
    if not kinds:
        raise InputError("the HeteroData has no edge_index")
    archive, nodes = io.BytesIO(), {*data.node_types, *(end for kind in kinds for end in kind[::2])}
    with zipfile.ZipFile(archive, "w") as tables:
        for first, relation, second in kinds:
            names = ["source", "target"] if first == second else [f"{first}_id", f"{second}_id"]
            edges = _edges(data[first, relation, second], names, "time")
            edges = edges.replace_schema_metadata({} if first == second else {TWO_SIDED: "yes"})
            shared = sum(kind[1] == relation for kind in kinds) > 1
            name = f"{first}-{relation}-{second}" if shared else relation
            # With no date, so that the same graph gives the same bytes.
            tables.writestr(zipfile.ZipInfo(f"{name}.parquet"), _parquet(edges))
    return {"graph.zip": archive.getvalue()} | _features(data.node_stores, task, len(nodes))


def _reverses(data: Any, kind: tuple[str, ...], earlier: list[tuple[str, ...]]) -> bool:
    """Whether these edges only repeat those of an earlier type, from their other end."""
    opposite = (data[other].edge_index for other in earlier if other[::2] == kind[::-2])
    return any(edges.flip(0).equal(data[kind].edge_index) for edges in opposite)


def _edges(store: Any, ends: list[str], *more: str) -> pa.Table:
    if getattr(store.edge_index, "is_sparse", True) or store.edge_index.shape[:-1] != (2,):
        raise InputError("edge_index must be a tensor of two rows")
    columns = dict(zip(ends, store.edge_index.cpu().numpy(), strict=True))
    # With an edge_label_index, the labels are those of other edges.
    labels = [] if hasattr(store, "edge_label_index") else ["edge_label"]
    for name in ("rating", *labels, "edge_weight", *more):
        values: Any = getattr(store, name, None)
        if hasattr(values, "detach") and values.numel() == store.edge_index.shape[1]:
            columns[name] = values.detach().cpu().double().numpy().ravel()
    return pa.table(columns)


def _features(stores: list[Any], task: Task, types: int) -> dict[str, bytes]:
    if all(getattr(store, "x", None) is None for store in stores):
        return {}
    if task != "link" or types > 1:
        log.info(
            "The graph's x is unused: only link models take features, and for one type of node."
        )
        return {}
    rows = stores[0].x.detach().cpu().to_dense().float().numpy()
    arrays = {"x": rows.reshape(len(rows), -1), "ids": np.arange(len(rows))}
    return {"features.npz": _saved(np.savez_compressed, **arrays)}


def _saved(save: Any, *arrays: Any, **named: Any) -> bytes:
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def _parquet(table: pa.Table) -> bytes:
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


def _frame(frame: pd.DataFrame) -> bytes:
    named = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    if (names := frame.columns.astype(str)).has_duplicates:
        raise InputError(f"two columns are named {names[names.duplicated()][0]!r}")
    frame = frame.set_axis(names, axis=1)
    coded = frame.select_dtypes("category")
    frame = frame.assign(**{name: np.asarray(column) for name, column in coded.items()})
    # Parquet wants one type in a column, and ids are text anyway.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(["object", "str"]).columns, "str"))
    # An index with no name counts only in a matrix, where it holds the users.
    kept = not (named or frame.index.name) and frame.index.nlevels == 1 and frame.index.is_unique
    if kept and frame.index.dtype.kind != "i":
        frame.index = frame.index.astype(str)
    return frame.to_parquet(index=None if kept else False)
