from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from tests.helpers import as_set, random_pairs
from trainables.data.load import Source, load
from trainables.data.splits import split_interactions, split_network
from trainables.errors import InputError

ROWS = [(f"u{user}", f"i{item}", 1 + (user + item) % 5) for user, item in random_pairs(15, 20, 200)]


def text(rows=ROWS, sep=",", header=("user", "item", "rating"), end="\n"):
    return "".join(sep.join(map(str, row)) + end for row in ([header] if header else []) + rows)


def read(tmp_path, content, **options):
    path = tmp_path / "ratings.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load(Source(location=str(path), **options), "recommend")


def read_folder(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.txt").write_text(content)
    return load(Source(location=str(folder)), "recommend")


def named(dataset, pairs):
    return {(dataset.ids["users"][user], dataset.ids["items"][item]) for user, item in pairs}


def size(dataset):
    data = dataset.training
    return len(data.train) + len(data.valid.pairs) + len(dataset.test.pairs)


@pytest.mark.parametrize(
    "content",
    [
        text(sep="\t"),
        text(sep=";", end="\r\n"),
        text(sep=" ", header=None),
        text(sep=", "),
        text(header=None),
        text(ROWS[::-1]),
        "\ufeff" + text() + "\n,,\n",
        text([(r, i, u) for u, i, r in ROWS], header=("Rating", "movieId", "User ID")),
        text([tuple(f'"{cell}"' for cell in row) for row in ROWS]),
    ],
    ids=lambda content: repr(content[:30]),
)
def test_the_way_a_file_is_saved_changes_nothing(content, tmp_path):
    clean = read(tmp_path, text(), min_rating=2)
    assert read(tmp_path, content, min_rating=2).fingerprint == clean.fingerprint


def test_repeats_are_merged_before_the_split_and_counted(tmp_path):
    dataset = read(tmp_path, text(ROWS + ROWS[:30]))
    assert dataset.fingerprint == read(tmp_path, text()).fingerprint
    assert "30 repeated pairs merged" in dataset.notes


def test_ids_are_text(tmp_path):
    users = ["007", "7", "7.0", "NA", "null", "é"]
    dataset = read(tmp_path, text([(user, item, 5) for user in users for item in range(9)][1:]))
    assert sorted(dataset.ids["users"]) == users


def test_thresholds_and_labels(tmp_path):
    halves = [(user, item, rating - 0.5) for user, item, rating in ROWS]
    assert size(read(tmp_path, text(halves), min_rating=3.5)) == sum(r >= 4 for *_, r in ROWS)
    labels = [(user, item, rating % 2) for user, item, rating in ROWS]
    assert size(read(tmp_path, text(labels))) == sum(label for *_, label in labels)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "ratings.csv"),
        (text(ROWS[:5]), "too little data"),
        (text([*ROWS[:20], ("u1", "", 3), *ROWS]), "22: the user or the item is missing"),
        (text([*ROWS[:20], ("u1", "i1", "good")]), "22: rating 'good' is not a number"),
        (text([row[:2] for row in ROWS], header=None), "no rating column"),
        (text([(user, "only", 5) for user in range(30)]), "too little data"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_is_refused_with_its_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, min_rating=0)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_split_is_disjoint_and_complete(seed):
    table = pd.DataFrame(random_pairs(30, 200, 400, seed), columns=["user", "item"]).astype(str)
    dataset = split_interactions(table, seed)
    data = dataset.training
    parts = [as_set(pairs) for pairs in (data.train, data.valid.pairs, dataset.test.pairs)]
    assert len(set.union(*parts)) == sum(map(len, parts)) == len(table)
    assert len(parts[1]) == len(parts[2]) == len(table) // 10
    known = named(dataset, data.merged().train)
    assert known <= as_set(table)
    assert {item for _, item in known} == set(dataset.ids["items"])
    assert split_interactions(table, seed + 1).fingerprint != dataset.fingerprint


@pytest.mark.parametrize("seed", range(10))
def test_link_parts_and_negatives_are_disjoint_as_unordered_pairs(seed):
    edges = random_pairs(12, 12, 70, seed)  # dense, with loops and both directions
    dataset = split_network(edges, csr_array(np.eye(12)), list("abcdefghijkl"), seed)
    valid, test = dataset.training.valid, dataset.test
    arrays = dataset.training.train, valid.pairs, test.pairs, valid.negatives, test.negatives
    parts = [{frozenset(pair) for pair in array.tolist()} for array in arrays]
    assert list(map(len, parts)) == list(map(len, arrays))
    assert len({len(part) for part in parts[1:]}) == 1
    assert all(len(pair) == 2 and max(pair) < 12 for part in parts for pair in part)
    assert not any(one & other for one, other in combinations(parts, 2))
    assert set.union(*parts[:3]) == {frozenset((a, b)) for a, b in edges.tolist() if a != b}


def test_a_given_split_is_used_as_given_less_its_overlap(tmp_path):
    pairs = [row[:2] for row in ROWS]
    train, valid, test = pairs[::2], pairs[1::4], pairs[3::4]
    files = {"train": train, "val": valid + train[:2], "test": test + valid[:3]}
    dataset = read_folder(tmp_path, **{k: text(v, "\t", None) for k, v in files.items()})
    assert named(dataset, dataset.training.train) == set(train)
    assert named(dataset, dataset.training.valid.pairs) == set(valid)
    assert len(dataset.test.pairs) == len(test)
    assert not dataset.carved
    assert [note[:6] for note in dataset.notes[:2]] == ["2 vali", "3 test"]


def test_lists_without_a_validation_file(tmp_path):
    train = "a 1 2 3 4 5 6\nb 2 3 4 7 \nc 1 5\nd\n"
    # Two items a user: alone, this file would pass for user, item, rating.
    dataset = read_folder(tmp_path, train=train, test="a 7 8\nb 1 5\n")
    assert dataset.carved
    assert (len(dataset.training.train), len(dataset.training.valid.pairs)) == (11, 1)
    assert len(dataset.test.pairs) == 4
    assert dataset.ids == {"users": list("abc"), "items": list("1234567")}


def test_a_folder_needs_train_and_test(tmp_path):
    with pytest.raises(InputError, match=r"no test\.\* file"):
        read_folder(tmp_path, train=text())


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "features"),
    [("citeseer", 3327, 4552, 3703), ("cora", 2708, 5278, 1433)],
)
def test_planetoid_is_read_as_pyg_reads_it(name, nodes, edges, features, real_data):
    from torch_geometric.io import read_planetoid_data

    dataset = load(Source(location=name), "link")
    data, oracle = dataset.training, read_planetoid_data(str(real_data / name), name)
    assert (data.features.shape, size(dataset)) == ((nodes, features), edges)
    assert np.array_equal(data.features.toarray(), oracle.x.numpy())
    found = as_set(data.merged().train) | as_set(dataset.test.pairs)
    assert found == as_set(oracle.edge_index.T.sort(1).values)


def test_real_interactions(real_data):
    assert size(load(Source(location="movielens-small"), "recommend")) == 48_580
    gowalla = load(Source(location=str(real_data / "gowalla")), "recommend")
    assert (gowalla.training.users, gowalla.training.items) == (29_858, 40_981)
    assert (len(gowalla.training.merged().train), len(gowalla.test.pairs)) == (810_128, 217_242)
