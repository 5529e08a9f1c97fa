"""Putting feature columns on one scale, so that an income cannot drown a row of flags."""

import numpy as np
from scipy.sparse import csr_array


def scale_columns(features: csr_array, like: csr_array | None = None) -> csr_array:
    """Each column over its largest size. Zeros stay zeros, and a column of 0 and 1 as it is.

    A column that never comes to 0, such as a year, is first moved until it does. Given
    `like`, those rows decide.
    """
    like = features if like is None else like
    low, high = (ends.toarray().ravel() for ends in (like.min(axis=0), like.max(axis=0)))
    shift = np.where(low < high, np.clip(0, low, high), 0)
    size = np.maximum(abs(low - shift), abs(high - shift))
    # Only a row outside `like` can have a 0 in a column that is moved, and it stays 0.
    scaled, column = features.copy(), features.indices
    scaled.data = (features.data - shift[column]) / np.where(size > 0, size, 1)[column]
    scaled.eliminate_zeros()
    return scaled
