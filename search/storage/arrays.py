"""data.npz: the pairs and features that an exported model needs in order to recommend."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from search.storage.files import write_arrays
from trainables.data.dataset import (
    Dataset,
    HeldOut,
    Interactions,
    Network,
    Pairs,
    TrainingData,
    no_pairs,
)
from trainables.data.details import Details


@dataclass(frozen=True)
class StoredData:
    training: TrainingData
    test: Pairs
    unwanted: Pairs
    test_details: Details | None


def store_data(path: Path, dataset: Dataset) -> None:
    data = dataset.training
    arrays: dict[str, Any] = {
        "train": data.train,
        "valid": data.valid.pairs,
        "test": dataset.test_pairs,
    }
    if isinstance(data, Network):
        features = data.features
        arrays |= {
            "test_negatives": dataset.test.negatives,
            "feature_values": features.data,
            "feature_columns": features.indices,
            "feature_offsets": features.indptr,
            "left": np.array(data.left),
            "valid_edges": np.array(data.valid_edges),
            "directed": np.array(data.directed),
        }
        shape = features.shape
    else:
        assert isinstance(data, Interactions)
        shape = data.users, data.items
        details = {"train": data.details, "valid": data.valid.details, "test": dataset.test.details}
        for part, own in details.items():
            arrays |= {f"{part}_{name}": a for name, a in (own.arrays() if own else {}).items()}
        arrays.pop("train_pairs", None)  # they are those of `train`
    write_arrays(path, arrays | {"unwanted": dataset.unwanted, "shape": np.array(shape)})


def restore_data(saved: Mapping[str, NDArray[Any]]) -> StoredData:
    """Format 1 has neither unwanted pairs nor sides."""
    valid = HeldOut(saved["valid"], details=_details(saved, "valid"))
    parts: dict[str, Any] = {"train": saved["train"], "valid": valid}
    rows, columns = saved["shape"].tolist()
    training: TrainingData = Interactions(
        users=rows, items=columns, details=_details(saved, "train"), **parts
    )
    if "feature_values" in saved:
        entries = tuple(saved[f"feature_{part}"] for part in ("values", "columns", "offsets"))
        features, left = csr_array(entries, (rows, columns)), int(saved.get("left", 0))
        parts["valid_edges"] = bool(saved.get("valid_edges", True))
        parts["directed"] = bool(saved.get("directed", False))
        training = Network(nodes=rows, left=left, features=features, **parts)
    unwanted = saved.get("unwanted", no_pairs())
    return StoredData(training, saved["test"], unwanted, _details(saved, "test"))


def _details(saved: Mapping[str, NDArray[Any]], part: str) -> Details | None:
    times, amounts = saved.get(f"{part}_times"), saved.get(f"{part}_amounts")
    if times is None and amounts is None:
        return None
    return Details(saved.get(f"{part}_pairs", saved[part]), times, amounts)
