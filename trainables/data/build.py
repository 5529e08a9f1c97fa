"""From rows of ids to a `Dataset`: number, merge, filter and split them.

Each builder takes one table to be split, or the given parts: train, perhaps validation, and test.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array, vstack

from trainables.data.dataset import (
    Dataset,
    HeldOut,
    Interactions,
    Network,
    Pairs,
    Survey,
    distinct,
    keys_of,
    no_pairs,
)
from trainables.data.directions import with_ties
from trainables.data.given_parts import given_parts, named_nodes
from trainables.data.ids import number_ids
from trainables.data.non_edges import held_out_non_edges
from trainables.data.readers.pairs import Events
from trainables.data.row_details import row_details
from trainables.data.scaling import scale_columns
from trainables.data.sides import find_nodes, has_two_sides, number_nodes
from trainables.data.source import Source
from trainables.data.splits import carve, deal, settle_split, span_text
from trainables.errors import InputError

# Sparse matrices here have 32-bit indices, and each pair is stored in both directions.
MAX_PAIRS = 10**9
SIDES_IGNORED = "the graph looks as if it had two sides, and is read as one (--no-bipartite)"

Features = Callable[[pd.Index], tuple[pd.Index, csr_array]]


def build_interactions(tables: Sequence[Events], source: Source, survey: Survey) -> Dataset:
    user, users = number_ids([table.left for table in tables])
    item, items = number_ids([table.right for table in tables])
    rows = np.stack([user, item], axis=1, dtype=np.int32, casting="unsafe")
    del user, item
    source, (train, valid, test) = _three_parts(rows, tables, source, survey, graph=False)
    found = row_details(rows, tables, (train, valid, test), source)

    ids, test_only, ordered = {}, {}, []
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
        if found:
            gaps = (~known & ~present).cumsum() * ~known
            rows[:, side] = (number - gaps)[rows[:, side]]
        early, late = side_ids[known], side_ids[present & ~known]
        ids[name], test_only[name] = early.tolist(), late.tolist()
        ordered.append(early.append(late))
    survey.totals["interactions"] = len(train) + len(valid) + len(test)
    first, second, third = (found.of_part(rows, index) if found else None for index in range(3))
    return Dataset(
        training=Interactions(
            users=len(ids["users"]),
            items=len(ids["items"]),
            train=train,
            valid=HeldOut(valid, details=second),
            details=first.of(train) if first else None,
            serves_cold_users=source.cold_users == "fallback",
        ),
        test=HeldOut(distinct(test), details=third),
        ids=ids,
        source=source,
        carved=len(tables) == 2,
        given=len(tables) > 1,
        test_only=test_only,
        unwanted=_unwanted(tables, lambda wanted, end: ordered[end].get_indexer(wanted)),
        survey=survey,
    )


def build_network(
    tables: Sequence[Events], features: Features | None, source: Source, survey: Survey
) -> Dataset:
    """Every node is known in training, as in the papers; only edges are held out."""
    first, second = [table.left for table in tables], [table.right for table in tables]
    named = any(table.two_sided for table in tables)
    directed = source.directed
    declared = False if directed else source.bipartite
    rows, ids, left = number_nodes(first, second, named=named, declared=declared)
    if declared is False and not directed and has_two_sides(first, second, named=named):
        survey.notes.append(SIDES_IGNORED)
    given = any(table.non_edges for table in tables)
    if given and not left:  # a node that only they name has no edge
        linked, ids = ids, named_nodes(tables)
        rows = ids.get_indexer(linked)[rows]
        if len(new := ids.difference(linked)):
            survey.notes.append(f"{len(new):,} nodes, such as {new[0]!r}, have only non-edges")
    # With one feature of its own for each node, the first layer's weights are embeddings.
    matrix = eye_array(len(ids), dtype=np.float32, format="csr")
    if features and len(ids):
        described, matrix = features(ids)
        matrix = scale_columns(matrix) if source.scale_features else matrix
        if not left:
            linked, ids = ids, ids.union(described).sort_values()
            rows = ids.get_indexer(linked)[rows]
        matrix = _by_node(matrix, described, ids, survey)
    edges = rows if directed else np.sort(rows, axis=1)
    source, parts = _three_parts(edges, tables, source, survey, graph=not left)
    if source.k_core:
        kept = np.unique(np.concatenate(parts))
        parts = [np.searchsorted(kept, part).astype(np.int32) for part in parts]
        ids, matrix = ids[kept], matrix[kept] if features else matrix[kept][:, kept]
        left = int((kept < left).sum())
    survey.totals |= {"nodes": len(ids), "edges": sum(map(len, parts))}
    survey.cold["nodes"] = len(np.setdiff1d(np.concatenate(parts[1:]), parts[0]))
    if left:
        survey.notes.append(
            f"the graph has two sides, of {left:,} and {len(ids) - left:,} nodes; "
            "non-edges and new links join the two"
        )
    usual = "matched" if left or source.split != "random" else "uniform"
    if directed:
        parts, left, ids = with_ties(parts, len(ids)), len(ids), ids.append(ids)
        matrix = vstack([matrix, matrix], "csr") if features else eye_array(len(ids), format="csr")
    train, valid, test = parts
    draw = usual if given else source.non_edges or usual
    drawn = held_out_non_edges(
        *parts,
        nodes=len(ids),
        left=left,
        matched=draw == "matched",
        seed=source.split_seed,
        directed=directed,
    )
    held = {"validation": HeldOut(valid, drawn[0]), "test": HeldOut(test, drawn[1])}
    if given:
        own = given_parts(tables, parts, ids, left, source, survey)
        for name, part in zip(held, own, strict=True):
            held[name] = part or held[name]
            count = f"{len(held[name].negatives):,} {'given' if part else 'drawn'}"
            survey.notes.append(f"{name} edges are set against {count} non-edges")
        draw = "given"
    training = Network(
        nodes=len(ids),
        left=left,
        features=matrix.astype(np.float32).sorted_indices(),
        train=train,
        valid=held["validation"],
        valid_edges=source.valid_edges,
        directed=directed,
    )
    return Dataset(
        training=training,
        test=held["test"],
        ids={"nodes": ids.tolist()},
        source=source.model_copy(
            update={"bipartite": bool(left) and not directed, "non_edges": draw}
        ),
        carved=len(tables) == 2,
        given=len(tables) > 1,
        unwanted=_unwanted(tables, lambda wanted, end: find_nodes(ids, left, wanted, end)),
        survey=survey,
    )


def _by_node(matrix: csr_array, described: pd.Index, ids: pd.Index, survey: Survey) -> csr_array:
    """The features' rows, which are those of `described`, in the order of `ids`."""
    row = described.get_indexer(ids)
    if len(both := ids[ids.duplicated() & (row >= 0)]):
        raise InputError(
            f"both sides of the graph have a node {both[0]!r}, so its features could be either's; "
            "give each side ids of its own, such as u1 and i1"
        )
    node = np.flatnonzero(row >= 0)
    if len(node) < len(ids):
        survey.files.append(f"{len(ids) - len(node):,} nodes have no features, and get zeros")
    if len(node) < len(described):
        survey.files.append(
            f"{len(described) - len(node):,} nodes with features have no edge to show their side, "
            "and are left out"
        )
    ones = np.ones(len(node), np.float32)
    return csr_array((ones, (node, row[node])), (len(ids), len(described))) @ matrix


def _unwanted(
    tables: Sequence[Events], number: Callable[[pd.Series, int], NDArray[np.intp]]
) -> Pairs:
    """The rows that did not count, where both their ids are known from rows that did."""
    found = [
        np.stack([number(ids, end) for end, ids in enumerate(table.unwanted)], axis=1)
        for table in tables
        if table.unwanted
    ]
    pairs = np.concatenate([no_pairs(), *found])
    return distinct(pairs[(pairs >= 0).all(axis=1)])


def _three_parts(
    rows: NDArray[np.integer],
    tables: Sequence[Events],
    source: Source,
    survey: Survey,
    *,
    graph: bool,
) -> tuple[Source, list[Pairs]]:
    """Returns the source too, with its split settled. A `graph` has nodes of one kind."""
    if len(rows) > MAX_PAIRS:
        raise InputError(f"{len(rows):,} rows are more than the {MAX_PAIRS:,} that can be held")
    cuts = np.cumsum([len(table.left) for table in tables])[:-1]
    merged = [
        _merge(part, table.times, survey, graph=graph, directed=source.directed)
        for part, table in zip(np.split(rows, cuts), tables, strict=True)
    ]
    if len(tables) == 1:
        pairs, times = merged[0]
        if source.k_core:
            core = _core(pairs, source.k_core, graph=graph)
            survey.drop(f"outside the {source.k_core}-core", len(pairs) - len(core))
            pairs, times = pairs[core], None if times is None else times[core]
        if source.split is None:
            split, reason = settle_split(pairs, times, source, graph=graph)
            source = source.model_copy(update={"split": split})
            survey.notes += [reason] if reason else []
        part = deal(pairs, times, source, graph=graph)
        if source.holdout and times is not None and len(times):
            survey.notes.append(f"split by --holdout {source.holdout}; {span_text(times)}")
        return source, [pairs[part == index] for index in range(3)]

    parts = [pairs for pairs, _ in merged]
    for index in range(1, len(parts)):
        repeated = np.isin(keys_of(parts[index]), keys_of(np.concatenate(parts[:index])))
        name = "test" if index == len(parts) - 1 else "validation"
        survey.drop(f"in {name} and in an earlier part too", repeated.sum())
        parts[index] = parts[index][~repeated]
    if len(parts) == 2:
        part = carve(len(parts[0]), source)
        parts[:1] = parts[0][part == 0], parts[0][part == 1]
    return source, parts


def _merge(
    rows: NDArray[np.integer],
    times: NDArray[np.float64] | None,
    survey: Survey,
    *,
    graph: bool,
    directed: bool,
) -> tuple[Pairs, NDArray[np.float64] | None]:
    """Distinct pairs, each with its earliest time."""
    if graph:
        proper = rows[:, 0] != rows[:, 1]
        survey.drop("self-loops", len(rows) - proper.sum())
        rows, times = rows[proper], None if times is None else times[proper]
    pairs = distinct(rows)
    survey.drop(
        "repeated or reversed" if graph and not directed else "repeated", len(rows) - len(pairs)
    )
    if times is not None:
        order = np.argsort(keys := keys_of(rows))
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        times = np.minimum.reduceat(times[order], starts) if len(starts) else times
    return pairs, times


def _core(pairs: Pairs, k: int, *, graph: bool) -> NDArray[np.intp]:
    """The places of the pairs that are left when all ends with fewer than k are peeled away."""
    ends = pairs if graph or not len(pairs) else pairs + np.array([0, pairs[:, 0].max() + 1])
    places = np.arange(len(pairs))
    while not (keep := (np.bincount(ends.ravel())[ends] >= k).all(axis=1)).all():
        ends, places = ends[keep], places[keep]
    return places
