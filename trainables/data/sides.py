"""Graphs with two sides, such as drugs and targets: every edge joins one side to the other."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from trainables.data.dataset import distinct
from trainables.data.ids import number_ids
from trainables.errors import InputError

# Names of things. Two columns named from different groups hold different kinds of node.
_KINDS = (
    "u user customer reviewer visitor client member person account session author actor student "
    "patient player donor voter employee",
    "i item product movie film book song track artist article paper publication game app video "
    "business venue recipe course event page repo repository project job asin isbn sku",
    "drug compound chemical ligand molecule",
    "protein gene enzyme receptor",
    "disease phenotype symptom diagnosis sideeffect",
    "tag topic category genre keyword skill ingredient group",
)
_KIND_OF = {name: kind for kind, names in enumerate(_KINDS) for name in names.split()}
# Any tree can be coloured with two colours. So many cycles are not all even by chance.
_CYCLES = 20
# Beside a component with this share of the nodes, it matters little how the others are turned.
_MAIN_SHARE = 0.95


def names_two_kinds(first: str, second: str) -> bool:
    """Whether columns with these plain names hold the two sides."""
    stems = [re.sub("(ids?|idx|name|s)$", "", name) for name in (first, second)]
    one, other = (
        _KIND_OF.get(name, _KIND_OF.get(stem))
        for name, stem in zip((first, second), stems, strict=True)
    )
    if "target" in stems and _KIND_OF["drug"] in (one, other):
        return True
    return one is not None and other is not None and one != other


def number_nodes(
    first: Sequence[pd.Series], second: Sequence[pd.Series], *, named: bool, declared: bool | None
) -> tuple[NDArray[np.intp], pd.Index, int]:
    """The edges, the ids, and how many nodes the first side has: 0 if there are no sides.

    The first side's nodes come first. `named`: the file says that its columns are the two sides.
    """
    if not named or declared is False:
        codes, ids = number_ids([*first, *second])
        edges = codes.reshape(2, -1).T
        side = None if declared is False else _second_side(edges, ids)
        if side is not None:
            order = np.argsort(side, kind="stable")
            return np.argsort(order)[edges], ids[order], int((~side).sum())
        if not declared:
            return edges, ids, 0
    (left, left_ids), (right, right_ids) = number_ids(first), number_ids(second)
    return np.stack([left, right + len(left_ids)], 1), left_ids.append(right_ids), len(left_ids)


def has_two_sides(first: Sequence[pd.Series], second: Sequence[pd.Series], *, named: bool) -> bool:
    try:
        return named or bool(number_nodes(first, second, named=False, declared=None)[2])
    except InputError:
        return True


def find_nodes(
    ids: pd.Index, left: int, wanted: pd.Index | pd.Series, end: int
) -> NDArray[np.intp]:
    """Numbers of these ids, or -1. Where both sides have an id, `end` (0 or 1) picks the side."""
    if ids.is_unique:
        return ids.get_indexer(wanted)
    found = (ids[left:] if end else ids[:left]).get_indexer(wanted)
    return np.where(found < 0, -1, found + left * end)


def _second_side(edges: NDArray[np.intp], ids: pd.Index) -> NDArray[np.bool_] | None:
    """Which nodes are on it, if the edges alone show two sides."""
    if not len(edges) or (edges[:, 0] == edges[:, 1]).any():
        return None
    nodes = len(ids)
    side = np.zeros(nodes, bool)
    side[edges[:, 1]] = True
    if not side[edges[:, 0]].any():
        return side
    # The columns are mixed, as when both directions are listed. Join each node to copies of its
    # neighbours: it can reach its own copy only round a cycle of odd length.
    a, b = distinct(np.sort(edges, axis=1)).T.astype(np.int64)
    ends = np.r_[a, b], np.r_[b, a] + nodes
    cover = coo_array((np.ones(2 * len(a), bool), ends), shape=(2 * nodes, 2 * nodes))
    count, component = connected_components(cover, directed=False)
    own, copy = component.reshape(2, -1)
    if (own == copy).any() or len(a) - nodes + count // 2 < _CYCLES:
        return None
    return _oriented(own > copy, np.minimum(own, copy), ids)


def _oriented(
    colour: NDArray[np.bool_], component: NDArray[np.int32], ids: pd.Index
) -> NDArray[np.bool_]:
    """The edges do not tell which side of one component goes with which of another; ids may."""
    by_text = np.arange(len(ids))
    by_number = np.argsort(ids.str.len(), kind="stable")
    for order in (by_number, by_text):
        _, first, place = np.unique(component[order], return_index=True, return_inverse=True)
        side = np.empty(len(ids), bool)
        side[order] = colour[order] != colour[order][first][place]
        if np.count_nonzero(np.diff(side[order])) == 1:
            return side
    if np.bincount(component).max() < _MAIN_SHARE * len(ids):
        raise InputError(
            "the graph has two sides, but neither its columns nor its ids tell which nodes go "
            "together; list each edge once, one side in each column, or pass --no-bipartite"
        )
    return side
