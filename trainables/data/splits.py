"""Train, validation and test parts from pairs of ids."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from trainables.data.parts import (
    Dataset,
    HeldOut,
    Interactions,
    Network,
    Pairs,
    distinct,
    keys_of,
)
from trainables.errors import InputError

HELD_OUT_SHARE = 0.1
MIN_PAIRS = 10


def split_interactions(table: pd.DataFrame, seed: int) -> Dataset:
    """A random 80/10/10 split of a table of `user` and `item` ids."""
    (pairs,), ids, notes = _number([table])
    train, valid, test = _deal(pairs, 2, np.random.default_rng(seed))
    return _interactions(train, valid, test, ids, notes, carved=False)


def given_interactions(
    train: pd.DataFrame, valid: pd.DataFrame | None, test: pd.DataFrame, seed: int
) -> Dataset:
    """A ready split. Without a validation part, one is carved from train."""
    parts, ids, notes = _number([train, test] if valid is None else [train, valid, test])
    for index in range(1, len(parts)):
        repeated = np.isin(keys_of(parts[index]), keys_of(np.concatenate(parts[:index])))
        if repeated.any():
            name = "test" if index == len(parts) - 1 else "validation"
            notes.append(f"{repeated.sum():,} {name} pairs dropped: an earlier part has them too")
            parts[index] = parts[index][~repeated]
    if valid is None:
        parts[:1] = _deal(parts[0], 1, np.random.default_rng(seed))
        notes.append("no validation file: a tenth of train is held out for it")
    return _interactions(parts[0], parts[1], parts[2], ids, notes, carved=valid is None)


def split_network(
    edges: NDArray[np.integer], features: csr_array, ids: list[str], seed: int
) -> Dataset:
    """A random 80/10/10 split of undirected edges, with one fixed non-edge per held-out edge."""
    rng = np.random.default_rng(seed)
    pairs = distinct(np.sort(edges[edges[:, 0] != edges[:, 1]], axis=1))
    train, valid, test = _deal(pairs, 2, rng)
    negatives = _non_edges(pairs, len(ids), len(valid) + len(test), rng)
    training = Network(
        nodes=len(ids),
        features=features.astype(np.float32).sorted_indices(),
        train=train,
        valid=HeldOut(valid, distinct(negatives[: len(valid)])),
    )
    held = HeldOut(test, distinct(negatives[len(valid) :]))
    return Dataset(training=training, test=held, ids={"nodes": ids})


def _number(tables: Sequence[pd.DataFrame]) -> tuple[list[Pairs], list[pd.Index], list[str]]:
    """Number the ids in sorted order, so that the order of the rows decides nothing."""
    whole = pd.concat(tables, ignore_index=True)
    codes, ids = zip(*(whole[side].factorize(sort=True) for side in ("user", "item")), strict=True)
    cuts = np.cumsum([len(table) for table in tables])[:-1]
    parts = [distinct(part) for part in np.split(np.stack(codes, axis=1), cuts)]
    repeats = len(whole) - sum(map(len, parts))
    return parts, list(ids), [f"{repeats:,} repeated pairs merged"] if repeats else []


def _deal(pairs: Pairs, held_parts: int, rng: np.random.Generator) -> list[Pairs]:
    if len(pairs) < MIN_PAIRS:
        raise InputError(
            f"too little data to split: {len(pairs)} distinct pairs, where {MIN_PAIRS} is the least"
        )
    size = int(len(pairs) * HELD_OUT_SHARE)
    sizes = [len(pairs) - held_parts * size, *[size] * held_parts]
    part = rng.permutation(np.repeat(np.arange(len(sizes), dtype=np.int8), sizes))
    return [pairs[part == index] for index in range(len(sizes))]


def _interactions(
    train: Pairs, valid: Pairs, test: Pairs, ids: list[pd.Index], notes: list[str], *, carved: bool
) -> Dataset:
    """Move the ids that only test has to the end, so that test cannot shape a trial."""
    known_ids = []
    for side, side_ids in enumerate(ids):
        known = np.zeros(len(side_ids), bool)
        known[train[:, side]] = known[valid[:, side]] = True
        number = np.where(known, known.cumsum(), known.sum() + (~known).cumsum()) - 1
        for part in (train, valid, test):
            part[:, side] = number[part[:, side]]
        known_ids.append(side_ids[known].tolist())
    users, items = map(len, known_ids)

    for name, part in (("validation", valid), ("test", test)):
        if not len(part):
            raise InputError(f"the {name} part has no pairs of its own")
    degrees = np.bincount(train[:, 0], minlength=users)
    if not ((degrees > 0) & (degrees < items)).any():
        raise InputError("too little data to learn from: every user has every item")
    if not degrees[valid[:, 0]].any():
        raise InputError("too little data to tune on: no validation user has a training pair")
    if cold := ((test[:, 0] >= users) | (test[:, 1] >= items)).sum():
        notes.append(f"{cold:,} test pairs have a user or item seen nowhere else: they are misses")
    return Dataset(
        training=Interactions(users=users, items=items, train=train, valid=HeldOut(valid)),
        test=HeldOut(distinct(test)),
        ids=dict(zip(("users", "items"), known_ids, strict=True)),
        carved=carved,
        notes=tuple(notes),
    )


def _non_edges(edges: Pairs, nodes: int, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Distinct unordered pairs outside `edges`, in random order."""
    node = np.arange(nodes, dtype=np.int64)
    # Cells of the upper triangle are numbered row by row.
    row_start = node * (2 * nodes - node - 1) // 2
    taken = row_start[edges[:, 0]] + edges[:, 1] - edges[:, 0] - 1
    free = nodes * (nodes - 1) // 2 - len(edges)
    if free < count:
        raise InputError(f"the graph is too dense: {count} non-edges are needed, and it has {free}")
    nth = rng.choice(free, count, replace=False)
    cell = nth + np.searchsorted(taken - np.arange(len(taken)), nth, side="right")
    row = np.searchsorted(row_start, cell, side="right") - 1
    return np.stack([row, cell - row_start[row] + row + 1], axis=1)
