"""A directed graph as one with two sides: each node as a source, and then each as a target.

A node's two copies are joined by a training edge, its *tie*. A returned edge, or a path of two
edges, is then a path of three, so every model for two sides can tell the directions apart.
"""

import numpy as np
from numpy.typing import NDArray

from trainables.data.pair_keys import Pairs, distinct, keys_of
from trainables.errors import InputError


def with_ties(parts: list[Pairs], nodes: int) -> list[Pairs]:
    """Train, validation and test, from rows of (source, target)."""
    edges = np.concatenate(parts)
    if len(edges) and np.isin(keys_of(edges[:, ::-1]), keys_of(edges)).all():
        raise InputError("--directed does not apply: every edge is listed in both directions")
    ties = np.arange(nodes).repeat(2).reshape(-1, 2)
    parts = [np.concatenate([parts[0], ties]), *parts[1:]]
    return [distinct(part + np.array([0, nodes])) for part in parts]


def without_edges(edges: Pairs, nodes: int, directed: bool) -> NDArray[np.bool_]:
    """Which nodes have none. Of a directed graph: which have none but their tie, in either copy."""
    degrees = np.bincount(edges.ravel(), minlength=nodes)
    return np.tile(degrees.reshape(2, -1).sum(0) == 2, 2) if directed else degrees == 0
