"""data.npz: the pairs and features that an exported model needs in order to recommend."""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from search.files import write_arrays
from trainables.data.parts import Dataset, HeldOut, Interactions, Network, Pairs, TrainingData


def store_data(path: Path, dataset: Dataset) -> None:
    data, test = dataset.training, dataset.test
    arrays = {"train": data.train, "valid": data.valid.pairs, "test": test.pairs}
    if isinstance(data, Network):
        features = data.features
        arrays |= {
            "test_negatives": test.negatives,
            "feature_values": features.data,
            "feature_columns": features.indices,
            "feature_offsets": features.indptr,
        }
        shape = features.shape
    else:
        assert isinstance(data, Interactions)
        shape = data.users, data.items
    write_arrays(path, arrays | {"shape": np.array(shape)})


def restore_data(path: Path) -> tuple[TrainingData, Pairs]:
    """The training data, and the test pairs."""
    with np.load(path, allow_pickle=False) as saved:
        parts = {"train": saved["train"], "valid": HeldOut(saved["valid"])}
        rows, columns = saved["shape"].tolist()
        if "feature_values" not in saved:
            return Interactions(users=rows, items=columns, **parts), saved["test"]
        entries = tuple(saved[f"feature_{part}"] for part in ("values", "columns", "offsets"))
        features = csr_array(entries, (rows, columns))
        return Network(nodes=rows, features=features, **parts), saved["test"]
