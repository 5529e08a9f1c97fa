"""Data that is in memory, as files: so it is read by the same rules, and an export can name it."""

import io
from typing import Any

import numpy as np
import pandas as pd

from trainables.errors import InputError


def as_files(data: Any) -> dict[str, bytes]:
    """The pairs and then, if there are any, the features."""
    if isinstance(data, pd.DataFrame):
        return {"frame.parquet": _parquet(data)}
    if getattr(data, "edge_index", None) is None:
        raise InputError(
            "the data must be a name, a path, a DataFrame or a PyG Data with an edge_index, "
            f"not a {type(data).__name__}"
        )
    edges = pd.DataFrame(data.edge_index.cpu().numpy().T, columns=["source", "target"])
    files = {"graph.parquet": _parquet(edges)}
    if getattr(data, "x", None) is not None:
        features, rows = io.BytesIO(), data.x.detach().cpu().to_dense().float().numpy()
        np.savez_compressed(features, x=rows.reshape(len(rows), -1), ids=np.arange(len(rows)))
        files["features.npz"] = features.getvalue()
    return files


def _parquet(frame: pd.DataFrame) -> bytes:
    named = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    if (names := frame.columns.astype(str)).has_duplicates:
        raise InputError(f"two columns are named {names[names.duplicated()][0]!r}")
    frame = frame.set_axis(names, axis=1)
    coded = frame.select_dtypes("category")
    frame = frame.assign(**{name: np.asarray(column) for name, column in coded.items()})
    # Parquet wants one type in a column, and ids are text anyway.
    mixed = frame.select_dtypes(["object", "str"]).columns
    return frame.astype(dict.fromkeys(mixed, "str")).to_parquet(index=False)
