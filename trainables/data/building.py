"""From rows of ids to a `Dataset`: number, merge, filter and split them.

Each builder takes one table to be split, or the given parts: train, perhaps validation, and test.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from trainables.data.ids import number_ids
from trainables.data.parts import (
    Dataset,
    HeldOut,
    Interactions,
    Network,
    Pairs,
    Survey,
    distinct,
    keys_of,
)
from trainables.data.source import Source
from trainables.data.splits import carve, deal, non_edges
from trainables.data.tables import Events
from trainables.errors import InputError

# Sparse matrices here have 32-bit indices, and each pair is stored in both directions.
MAX_PAIRS = 10**9
MIN_PAIRS = 10

Features = Callable[[pd.Index], tuple[pd.Index, csr_array]]


def build_interactions(tables: Sequence[Events], source: Source, survey: Survey) -> Dataset:
    user, users = number_ids([table.left for table in tables])
    item, items = number_ids([table.right for table in tables])
    rows = np.stack([user, item], axis=1, dtype=np.int32, casting="unsafe")
    del user, item
    train, valid, test = _three_parts(rows, tables, source, survey, link=False)

    ids = {}
    for side, (name, side_ids) in enumerate({"users": users, "items": items}.items()):
        # Ids that only test has go last, and out of the model's sight: test cannot shape a trial.
        trained, known, present = (np.zeros(len(side_ids), bool) for _ in range(3))
        trained[train[:, side]] = known[valid[:, side]] = present[test[:, side]] = True
        survey.cold[name] = int(((known | present) & ~trained).sum())
        known |= trained
        survey.totals[name] = int((known | present).sum())
        number = np.where(known, known.cumsum(), known.sum() + (~known).cumsum()) - 1
        for part in (train, valid, test):
            part[:, side] = number[part[:, side]]
        ids[name] = side_ids[known].tolist()
    survey.totals["interactions"] = len(train) + len(valid) + len(test)
    shape = {name: len(known_ids) for name, known_ids in ids.items()}
    return Dataset(
        training=Interactions(**shape, train=train, valid=HeldOut(valid)),
        test=HeldOut(distinct(test)),
        ids=ids,
        carved=len(tables) == 2,
        survey=survey,
    )


def build_network(
    tables: Sequence[Events], features: Features | None, source: Source, survey: Survey
) -> Dataset:
    """Every node is known in training, as in the papers; only edges are held out."""
    ends = [table.left for table in tables] + [table.right for table in tables]
    codes, ids = number_ids(ends)
    rows = codes.reshape(2, -1).T
    # With one feature of its own for each node, the first layer's weights are embeddings.
    matrix = eye_array(len(ids), dtype=np.float32, format="csr")
    if features and len(ids):
        described, matrix = features(ids)
        linked, ids = ids, ids.union(described).sort_values()
        rows = ids.get_indexer(linked)[rows]
        place = ids.get_indexer(described), np.arange(len(described))
        scatter = csr_array(
            (np.ones(len(described), np.float32), place), (len(ids), len(described))
        )
        matrix = scatter @ matrix
        if len(ids) > len(described):
            survey.files.append(
                f"{len(ids) - len(described):,} nodes have no features, and get zeros"
            )
    parts = _three_parts(np.sort(rows, axis=1), tables, source, survey, link=True)
    if source.k_core:
        kept = np.unique(np.concatenate(parts))
        parts = [np.searchsorted(kept, part).astype(np.int32) for part in parts]
        ids, matrix = ids[kept], matrix[kept] if features else matrix[kept][:, kept]
    train, valid, test = parts
    edges = distinct(np.concatenate(parts))
    # Drawn as if there were no test part; only one that hits a test edge gives way to the next.
    known, seed = distinct(np.concatenate([train, valid])), source.split_seed
    drawn = non_edges(known, len(ids), 4 * len(valid) + 100, [seed, 1])
    valid_negatives = distinct(drawn[~np.isin(keys_of(drawn), keys_of(test))][: len(valid)])
    taken = distinct(np.concatenate([edges, valid_negatives]))
    test_negatives = distinct(non_edges(taken, len(ids), len(test), [seed, 2]))
    survey.totals |= {"nodes": len(ids), "edges": len(edges)}
    survey.cold["nodes"] = len(np.setdiff1d(np.concatenate([valid, test]), train))
    training = Network(
        nodes=len(ids),
        features=matrix.astype(np.float32).sorted_indices(),
        train=train,
        valid=HeldOut(valid, valid_negatives),
    )
    return Dataset(
        training=training,
        test=HeldOut(test, test_negatives),
        ids={"nodes": ids.tolist()},
        carved=len(tables) == 2,
        survey=survey,
    )


def why_untunable(dataset: Dataset) -> str | None:
    data, test = dataset.training, dataset.test
    pairs = len(data.train) + len(data.valid.pairs) + len(test.pairs)
    if pairs < MIN_PAIRS:
        return f"too little data to split: {pairs} distinct pairs, where {MIN_PAIRS} is the least"
    parts = {"train": data.train, "validation": data.valid.pairs, "test": test.pairs}
    for name, part in parts.items():
        if not len(part):
            return f"too little data: the {name} part has no pairs of its own"
    if isinstance(data, Interactions):
        degrees = np.bincount(data.train[:, 0], minlength=data.users)
        if not ((degrees > 0) & (degrees < data.items)).any():
            return "too little data to learn from: every user has every item"
        if not degrees[data.valid.pairs[:, 0]].any():
            return "too little data to tune on: no validation user has a training pair"
    elif any(len(held.negatives) < len(held.pairs) for held in (data.valid, test)):
        return "the graph is too dense: it has fewer non-edges than held-out edges"
    return None


def _three_parts(
    rows: NDArray[np.integer],
    tables: Sequence[Events],
    source: Source,
    survey: Survey,
    *,
    link: bool,
) -> list[Pairs]:
    if len(rows) > MAX_PAIRS:
        raise InputError(f"{len(rows):,} rows are more than the {MAX_PAIRS:,} that can be held")
    cuts = np.cumsum([len(table.left) for table in tables])[:-1]
    merged = [
        _merge(part, table.times, survey, link=link)
        for part, table in zip(np.split(rows, cuts), tables, strict=True)
    ]
    if len(tables) == 1:
        pairs, times = merged[0]
        if source.k_core:
            core = _core(pairs, source.k_core, link=link)
            survey.drop(f"outside the {source.k_core}-core", len(pairs) - len(core))
            pairs, times = pairs[core], None if times is None else times[core]
        part = deal(pairs, times, source)
        return [pairs[part == index] for index in range(3)]

    parts = [pairs for pairs, _ in merged]
    for index in range(1, len(parts)):
        repeated = np.isin(keys_of(parts[index]), keys_of(np.concatenate(parts[:index])))
        name = "test" if index == len(parts) - 1 else "validation"
        survey.drop(f"in {name} and in an earlier part too", repeated.sum())
        parts[index] = parts[index][~repeated]
    if len(parts) == 2:
        part = carve(len(parts[0]), source)
        parts[:1] = parts[0][part == 0], parts[0][part == 1]
    return parts


def _merge(
    rows: NDArray[np.integer], times: NDArray[np.float64] | None, survey: Survey, *, link: bool
) -> tuple[Pairs, NDArray[np.float64] | None]:
    """Distinct pairs, each with its earliest time."""
    if link:
        proper = rows[:, 0] != rows[:, 1]
        survey.drop("self-loops", len(rows) - proper.sum())
        rows, times = rows[proper], None if times is None else times[proper]
    pairs = distinct(rows)
    survey.drop("repeated or reversed" if link else "repeated", len(rows) - len(pairs))
    if times is not None:
        order = np.argsort(keys := keys_of(rows))
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        times = np.minimum.reduceat(times[order], starts) if len(starts) else times
    return pairs, times


def _core(pairs: Pairs, k: int, *, link: bool) -> NDArray[np.intp]:
    """The places of the pairs that are left when all ends with fewer than k are peeled away."""
    ends = pairs if link or not len(pairs) else pairs + np.array([0, pairs[:, 0].max() + 1])
    places = np.arange(len(pairs))
    while not (keep := (np.bincount(ends.ravel())[ends] >= k).all(axis=1)).all():
        ends, places = ends[keep], places[keep]
    return places
