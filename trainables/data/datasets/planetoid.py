"""The Planetoid citation graphs of Yang, Cohen and Salakhutdinov."""

import pickle
import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack


def read_planetoid(name: str, files: Mapping[str, bytes]) -> tuple[NDArray[np.int64], csr_array]:
    """Edges and features. The files are pickles: pass only bytes whose hashes were checked."""
    with warnings.catch_warnings(action="ignore"):  # they name NumPy's and SciPy's old modules
        first, rest, neighbours = (
            pickle.loads(files[f"ind.{name}.{part}"], encoding="latin1")
            for part in ("allx", "tx", "graph")
        )
    edges = np.array([(node, other) for node, others in neighbours.items() for other in others])
    # The last rows are stored out of order, and CiteSeer has nodes with no row at all.
    listed = np.array(files[f"ind.{name}.test.index"].split(), dtype=np.int64)
    node = np.concatenate([np.arange(first.shape[0]), listed])
    rows = vstack([first, rest]).tocoo()
    shape = len(neighbours), rows.shape[1]
    return edges, csr_array((rows.data, (node[rows.row], rows.col)), shape=shape)
