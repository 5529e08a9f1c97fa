"""Node features, as models take them."""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, diags_array

IDF = Annotated[bool, Field(description="weight each feature by how few nodes have it")]


def scaled_features(features: csr_array, *, idf: bool, norm: int) -> csr_array:
    """Rows of length one, by this norm."""
    features = features.astype(np.float64)
    if idf:
        having = np.bincount(features.indices, minlength=features.shape[1])
        features = features @ diags_array(np.log((1 + features.shape[0]) / np.maximum(having, 1)))
    lengths = abs(features).power(norm).sum(axis=1) ** (1 / norm)
    return (diags_array(1 / np.where(lengths > 0, lengths, 1)) @ features).sorted_indices()
