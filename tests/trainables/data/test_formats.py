"""The same data in each format, in folders, and from memory."""

import gzip
import json
import pickle
import unicodedata

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import torch
from scipy.sparse import csr_array, csr_matrix, save_npz
from torch_geometric.data import Data, HeteroData

from search.config.build import build_config
from tests.helpers import random_pairs
from tests.reading import HEADER, ROWS, all_pairs, read, read_folder, text
from trainables.data.ids import as_ids, as_pairs
from trainables.data.load import load
from trainables.data.source import Source
from trainables.errors import InputError

FRAME = pd.DataFrame(ROWS, columns=HEADER)
RECORDS = FRAME.to_dict("records")
ALL = {"min_rating": 2.5, "split": "time"}
PAIRS = random_pairs(20, 30, 150)
STARS = 1.0 + np.arange(len(PAIRS)) % 5
MATRIX = csr_array((STARS, PAIRS.T), (20, 30))
RATINGS = text([(*pair, star) for pair, star in zip(PAIRS, STARS, strict=True)], header=None)
EDGES = [(a, b) for a, b in random_pairs(20, 20, 150).tolist() if a < b]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", lines(RECORDS)),
        ("a.json.gz", gzip.compress(lines({**r, "tags": ["a"]} for r in RECORDS).encode())),
        ("mixed.jsonl", lines({**r, "x": [n, "a", {}][n % 3]} for n, r in enumerate(RECORDS))),
        ("windows.jsonl", "\ufeff" + lines(RECORDS).replace("\n", "\r\n\r\n")),
        ("array.json", json.dumps(RECORDS, indent=1)),
        ("rows.json", json.dumps([HEADER, *ROWS])),
        ("wrapped.json", json.dumps({"version": 1, "data": RECORDS})),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_json(name, content, tmp_path):
    clean = read(tmp_path, text(), **ALL)
    assert read(tmp_path, content, name, **ALL).fingerprint == clean.fingerprint


def test_a_single_record(tmp_path):
    assert all_pairs(read(tmp_path, lines(RECORDS[:1]), "a.jsonl")) == {ROWS[0][:2]}


def test_long_ids_survive_a_missing_one(tmp_path):
    frame = pd.DataFrame({"user": [*(10**12 + 1 + PAIRS[:, 0].astype(int)), None], "item": 7})
    dataset = read(tmp_path, frame.to_parquet, "a.parquet", ratios=(1, 1e-9, 1e-9))
    assert (dataset.ids["users"][0], dataset.survey.dropped["with no user"]) == ("1000000000001", 1)


def write_parts(folder, names, frame=FRAME):
    for place, name in enumerate(names):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        part = frame[place :: len(names)]
        if "parquet" in name:
            part.iloc[:, :: -1 if place else 1].to_parquet(path)
        else:
            part.to_csv(path, index=False, header=not place or ".csv" in name)


@pytest.mark.parametrize(
    "names",
    [
        [
            "part-00000-3f2a9c1e-77aa-c000.snappy.parquet",
            "part-00001-3f2a9c1e-77aa-c000.snappy.parquet",
        ],
        ["2024-01.csv.gz", "2024-02.csv.gz", "2024-03.csv.gz"],
        ["xaa", "xab"],
    ],
)
def test_a_folder_of_parts_is_one_table(names, tmp_path):
    write_parts(folder := tmp_path / "parts", names)
    (folder / "_SUCCESS").touch()
    dataset = load(Source(location=str(folder), min_rating=2.5), "recommend")
    assert dataset.fingerprint == read(tmp_path, text(), min_rating=2.5).fingerprint
    assert not dataset.given


def test_a_partition_is_a_column(tmp_path):
    for kind, frame in (("buy", FRAME[::2]), ("remove", FRAME[1::2])):
        write_parts(tmp_path, [f"event={kind}/part-0.parquet"], frame)
    dataset = load(Source(location=str(tmp_path), events="buy"), "recommend")
    assert all_pairs(dataset) == {row[:2] for row in ROWS[::2]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ratings.csv": text(), "tags.csv": text()}, "one of its files: ratings.csv, tags.csv"),
        (
            {"0.csv": text(), "1.csv": "user,film\n1,2\n"},
            "1.csv does not have the columns of 0.csv",
        ),
        ({"0.csv": text(), "1.csv": "", "2.csv": text() + "u,i,3,x"}, r"^2.csv, line \d+: 'x'"),
        ({"a_train.csv": text(), "b_test.csv": text()}, "named alike"),
        ({}, "no train"),
    ],
)
def test_bad_folders(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_folder(tmp_path, files)


@pytest.mark.parametrize(
    "names",
    [
        ["ml_train.csv", "ml_val.csv", "ml_test.csv"],
        ["Training-Set.csv", "Dev-Set.csv", "Testing-Set.csv"],
        ["train/part-0.parquet", "validation/part-0.parquet", "test/part-0.parquet"],
        [f"{part}-00000-of-00001.parquet" for part in ("train", "validation", "test")],
    ],
)
def test_names_of_a_given_split(names, tmp_path):
    write_parts(tmp_path / "a", names)
    write_parts(tmp_path / "b", ["train.csv", "valid.csv", "test.csv"])
    found, plain = (load(Source(location=str(tmp_path / n)), "recommend") for n in "ab")
    assert (found.fingerprint, found.given) == (plain.fingerprint, True)


def test_one_of_several_splits_is_chosen(tmp_path):
    files = {"u.data": text(), "u1.base": text(ROWS[9:]), "u1.test": text(ROWS[:9])}
    files |= {"u2.base": text(ROWS[:-20]), "u2.test": text(ROWS[-20:])}
    with pytest.raises(InputError, match=r"u1\.base, u2\.base; name one with --sheet"):
        read_folder(tmp_path, files)
    assert len(read_folder(tmp_path, files, sheet="u2").test.pairs) == 20


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npz", lambda path: save_npz(path, MATRIX)),
        ("a.mat", lambda path: scipy.io.savemat(path, {"R": csr_matrix(MATRIX), "n": 20})),
        ("dense.mat", lambda path: scipy.io.savemat(path, {"R": MATRIX.toarray()})),
        ("dense.npy", lambda path: np.save(path, MATRIX.toarray())),
        ("rows.npy", lambda path: np.save(path, np.c_[PAIRS, STARS])),
    ],
)
def test_matrix_files(name, save, tmp_path):
    expected = read(tmp_path, RATINGS, min_rating=3)
    assert read(tmp_path, save, name, min_rating=3).fingerprint == expected.fingerprint


def test_a_matrix_that_is_not_square_has_two_sides(tmp_path):
    assert read(tmp_path, lambda path: save_npz(path, MATRIX), "a.npz", "link").training.left == 20
    market = read(tmp_path, lambda path: scipy.io.mmwrite(path, MATRIX), "a.mtx", "link")
    assert market.training.left == 20
    square = {"network": nx.to_scipy_sparse_array(nx.Graph(EDGES), range(20)), "group": MATRIX}
    found = read(tmp_path, lambda path: scipy.io.savemat(path, square), "a.mat", "link")
    assert found.fingerprint == read(tmp_path, text(EDGES, header=None), task="link").fingerprint


def write_node_link(graph, path):
    path.write_text(json.dumps(nx.node_link_data(graph, edges="links")))


@pytest.mark.parametrize(
    "write", [nx.write_graphml, nx.write_gml, nx.write_pajek, nx.write_edgelist, write_node_link]
)
def test_graph_files_keep_their_names_and_signs(write, tmp_path):
    signed = [(f"é{a}", f"é{b}", -1.0 if place % 4 else 1.0) for place, (a, b) in enumerate(EDGES)]
    (graph := nx.Graph()).add_weighted_edges_from(signed)
    dataset = read(tmp_path, lambda path: write(graph, path), "graph", "link")
    assert set(map(frozenset, all_pairs(dataset))) == {frozenset(e[:2]) for e in signed[::4]}


NUMBERS = text([(a + 1, b + 1) for a, b in EDGES], " ", None)


@pytest.mark.parametrize(
    "content",
    [
        f"% a comment\n*Network x\n*Vertices 20\n*Arcs\n*Edges\n{NUMBERS}",
        "*Vertices 20\n" + "".join(f'{n} "same"\n' for n in range(1, 21)) + f"*Arcs\n{NUMBERS}",
        'Creator "me"\ngraph\n[\n'
        + "".join(f"node [ id {n} ]\n" for n in range(1, 21))
        + "".join(f"edge [ source {a + 1} target {b + 1} ]\n" for a, b in EDGES * 2)
        + "]",
        "*Vertices 20\n*Edges\n" + NUMBERS.replace("\n", " 1\n", 5),
    ],
    ids=["no vertices", "labels alike", "repeated edges", "default weights"],
)
def test_graph_files_as_other_programs_write_them(content, tmp_path):
    expected = read(tmp_path, NUMBERS, task="link")
    assert read(tmp_path, content, task="link").fingerprint == expected.fingerprint


ENTITY = '<!DOCTYPE graphml [<!ENTITY a "b">]>\n<graphml><graph><node id="&a;"/></graph></graphml>'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.graphml", ENTITY, "entities"),
        ("a.graphml", "<graphml><graph>", "cannot be read as GraphML"),
        ("a.gml", "graph [ node [", "cannot be read as GML"),
        ("a.gml", "graph [ ]", "no rows"),
        ("a.net", "*Vertices 3\n*Edgeslist\n1 2 3\n", r"Pajek.*\*edgeslist"),
        ("a.net", "*Vertices 99999999999\n*Edges\n1 2\n", "needs about"),
        ("a.gml", lambda path: nx.write_gml(nx.Graph(EDGES), path), "which nodes are users"),
        ("a.mat", b"MATLAB 7.3", "cannot be read as a matrix"),
        ("a.npz", lambda path: np.savez(path, a=np.eye(9), b=np.eye(9)), "a, b; .*--sheet"),
        ("a.npy", lambda path: np.save(path, np.eye(9, dtype=object)), "cannot be read"),
        ("a.pkl", pickle.dumps(ROWS), "pickle"),
        ("a.json", '{"user": {"0": 1}, "item": {"0": 2}}', "records"),
        ("a.json", "{'user': 1, 'item': 2}\n" * 3, "cannot be read as JSON"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_bad_files_name_their_format(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, name)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npz", lambda path: save_npz(path, MATRIX)),
        ("a.json", json.dumps(ROWS)),
        ("a.gml", lambda path: nx.write_gml(nx.Graph(EDGES), path)),
        ("a.parquet", FRAME.to_parquet),
    ],
    ids=lambda value: value[:9] if isinstance(value, str) else "",
)
def test_a_file_that_would_outgrow_memory_once_parsed_is_refused(name, save, tmp_path, monkeypatch):
    read(tmp_path, save, name, "link")
    size = (tmp_path / name).stat().st_size
    monkeypatch.setattr("trainables.memory.total_memory", lambda: 8 * size)
    with pytest.raises(InputError, match="needs about"):
        read(tmp_path, save, name, "link")


X = np.random.default_rng(0).integers(1, 9, (20, 3)) / 2
WIDE = pd.DataFrame(X, columns=list("abc"))


def features(folder, save, name="x.csv", edges=EDGES, **options):
    save(folder / name) if callable(save) else (folder / name).write_text(save)
    options |= {"features": str(folder / name), "scale_features": False}
    dataset = read(folder, text(edges, header=None), task="link", **options)
    order = np.argsort([int(node.strip("é")) for node in dataset.ids["nodes"]])
    return dataset.training.features.toarray()[order]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.json", json.dumps(dict(enumerate(X.tolist())))),
        ("x.jsonl", lines({"node": n, "vector": row} for n, row in enumerate(X.tolist()))),
        ("x.jsonl", lines(WIDE.assign(id=range(20)).to_dict("records"))),
        ("x.parquet", pd.DataFrame({"id": range(20), "x": list(X)}).to_parquet),
        ("x.mat", lambda path: scipy.io.savemat(path, {"network": np.eye(20), "Attributes": X})),
        ("x.csv", WIDE.assign(paper=range(20)).to_csv(index=False)),
        ("x.csv", WIDE.assign(node=range(20))[::-1].to_csv(index=False, header=False)),
        ("x.csv", "Node,Values,,\n" + WIDE.to_csv(index_label="id")),
        ("x.csv", WIDE.to_csv(index_label="id") + "Average,1,2,3\n"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_features_in_other_forms(name, save, tmp_path):
    assert np.array_equal(features(tmp_path, save, name), X)


def test_lists_of_features(tmp_path):
    lists = {node: [node % 3, 3 + node % 2][: 1 + node % 2] for node in range(20)}
    long = text([(node, one) for node in lists for one in lists[node]], header=None)
    assert np.array_equal(features(tmp_path, json.dumps(lists), "x.json"), features(tmp_path, long))
    with pytest.raises(InputError, match="values or its features' numbers"):
        features(tmp_path, json.dumps({n: [20 + n, 900 + n] for n in range(20)}), "x.json")


def test_two_columns_that_could_hold_the_nodes(tmp_path):
    content = WIDE.assign(new_id=range(19, -1, -1)).set_axis(range(5, 25)).to_csv(index_label="id")
    with pytest.raises(InputError, match="--id-column 1 or --id-column 5"):
        features(tmp_path, content)
    assert np.array_equal(features(tmp_path, content, id_column=5), X[::-1])


def test_features_find_their_nodes_in_another_unicode_form(tmp_path):
    content = unicodedata.normalize("NFD", WIDE.add_prefix("é", axis=0).to_csv())
    assert np.array_equal(
        features(tmp_path, content, edges=[(f"é{a}", f"é{b}") for a, b in EDGES]), X
    )


@pytest.mark.parametrize(
    "written",
    ["-1 234,5", "-1\u202f234.5", "-1'234.5", "-1,234.5", "-1.234,5", "(1234.5)", "1234.5-"],
)
def test_numbers_as_people_write_them(written, tmp_path):
    content = text([(node, written) for node in range(20)], ";", ("id", "balance"))
    assert features(tmp_path, content).tolist() == [[-1234.5]] * 20


def planned(data, model="mf", **reading):
    return build_config(model, data, {"reading": reading})[0].dataset


def typed(**more):
    graph, index = HeteroData(), torch.tensor(PAIRS.T).long()
    graph["movie"].x = torch.ones(30, 2)
    graph["user", "rates", "movie"].edge_index = index
    graph["user", "rates", "movie"].edge_label = torch.tensor(STARS)
    graph["movie", "rev_rates", "user"].edge_index = index.flip(0)
    graph["movie", "rated_by", "user"].edge_index = index.flip(0)
    for relation, edges in more.items():
        graph["user", relation, "user"].edge_index = torch.tensor(edges).T
    return graph


@pytest.mark.parametrize(
    "data",
    [
        MATRIX,
        csr_matrix(MATRIX).tolil(),
        pa.table({"item": PAIRS[:, 1], "user": PAIRS[:, 0], "rating": STARS}),
        typed(),
    ],
    ids=lambda data: type(data).__name__,
)
def test_data_from_memory(data, tmp_path):
    expected = read(tmp_path, RATINGS, min_rating=3)
    assert planned(data, min_rating=3).fingerprint == expected.fingerprint


@pytest.mark.parametrize("index", ["user", None])
def test_a_pivot_table_keeps_its_ids(index):
    pivot = FRAME.pivot(index="user", columns="item", values="rating").rename_axis(index=index)
    assert all_pairs(planned(pivot, layout="matrix")) == {row[:2] for row in ROWS}


def test_a_graph_with_types():
    assert planned(typed(), "gcn").training.left == 20
    with pytest.raises(InputError, match=r"rates.*follows.*--sheet"):
        planned(typed(follows=EDGES), "gcn")
    follows = planned(typed(follows=EDGES), "gcn", sheet="follows")
    assert (follows.training.left, follows.survey.totals["edges"]) == (0, len(EDGES))


def test_a_two_way_graph_for_a_recommender():
    pairs = torch.tensor(PAIRS.T) + torch.tensor([[0], [20]])
    graph = Data(edge_index=torch.cat([pairs, pairs.flip(0)], 1), x=torch.ones(50, 2))
    dataset = planned(graph, "lightgcn")
    assert dataset.survey.totals == {"users": 20, "items": 30, "interactions": len(PAIRS)}


def test_ids_as_tensors():
    known = pd.Index(["3", "5", "é"])
    for ids in (torch.tensor([3, 5]), list(torch.tensor([3, 5])), np.array([3, 5]), [" 3", 5]):
        assert as_ids(ids, known).tolist() == ["3", "5"]
    assert as_ids(torch.tensor(3), known).tolist() == ["3"]
    assert as_ids(["e\u0301", "ü"], known).tolist() == ["é", "ü"]
    pairs = torch.tensor([[1, 2], [3, 4], [5, 6]])
    for given in (pairs, pairs.T, zip(*pairs.T, strict=True)):
        assert as_ids(as_pairs(given)[1], known).tolist() == ["2", "4", "6"]
