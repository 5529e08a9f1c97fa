"""Nodes that came after a model was trained, and are known by their features alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import vstack

from trainables.data.dataset import Network, Survey, TrainingData
from trainables.data.readers.archive import open_file
from trainables.data.readers.features import read_features
from trainables.data.scaling import scale_columns
from trainables.data.source import Source
from trainables.errors import InputError


def with_new_nodes(
    data: TrainingData, ids: pd.Index, path: Path, source: Source
) -> tuple[Network, pd.Index]:
    """The file's other nodes go last, without edges.

    It has the known nodes too: their rows give the scale, and prove that the columns are the same.
    """
    if not isinstance(data, Network) or data.featureless or data.left:
        raise InputError(
            "only a link model that was trained with features, on an undirected graph with one "
            "side, can take new nodes"
        )
    described, matrix = read_features(open_file(path), source, ids, Survey())
    place = ids.get_indexer(described)
    old, new = np.flatnonzero(place >= 0), np.flatnonzero(place < 0)
    if source.scale_features:
        matrix = scale_columns(matrix, like=matrix[old])
    stored = data.features[place[old]]
    same = stored.shape[1] == matrix.shape[1] and stored.nnz == data.features.nnz
    if not same or abs(matrix[old] - stored).max() > 1e-5 * abs(stored).max():
        raise InputError(
            f"{path.name} must have the columns and the rows that the model was trained with, and "
            "rows for the new nodes besides; for other features, use search.train --all"
        )
    features = vstack([data.features, matrix[new]], "csr", np.float32).sorted_indices()
    return replace(data, nodes=features.shape[0], features=features), ids.append(described[new])
