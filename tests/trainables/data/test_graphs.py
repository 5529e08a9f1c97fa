"""Edge lists and node features."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, save_npz

from tests.helpers import as_set, make_trainer, random_pairs
from tests.reading import named, parts, read, read_folder, text
from trainables.data.load import load
from trainables.data.source import Source
from trainables.errors import InputError

EDGES = sorted(
    {(min(pair), max(pair)) for pair in random_pairs(20, 20, 90).tolist() if len(set(pair)) > 1}
)
X = (
    np.random.default_rng(0).integers(1, 9, (20, 4))
    * np.tile([[1, 0, 1, 0], [0, 1, 1, 1]], (10, 1))
    / 2
)
WIDE = pd.DataFrame(X, columns=list("abcd"))
LONG = [(node, f"f{feature}", X[node, feature]) for node, feature in np.argwhere(X)]


def graph(folder, content=None, **options):
    return read(folder, content or text(EDGES, header=None), "edges.txt", "link", **options)


def with_features(folder, name, save):
    save(folder / name) if callable(save) else (folder / name).write_text(save)
    return graph(folder, features=str(folder / name), scale_features=False)


@pytest.mark.parametrize(
    "content",
    [
        text(EDGES, header=("source", "target")),
        text([(0.5, b, a) for a, b in EDGES], header=("Weight", "dst", "src")),
        "# Nodes: 20\n# FromNodeId\tToNodeId\n"
        + text(EDGES[:30], "\t", None)
        + text(EDGES[30:32], " ", None)
        + text(EDGES[32:], "\t", None),
        "% sym unweighted\n% 70 20 20\n" + text(EDGES, " ", None),
        text([(a, b, "{}") for a, b in EDGES], " ", None),
        text([("(id)", "(id)"), *EDGES], header=("source", "target")),
        "%%MatrixMarket matrix coordinate pattern general\n20 21 70\n" + text(EDGES, " ", None),
        text([*EDGES[:30], ("#7", 99), *EDGES[30:]], header=None),
        pd.DataFrame(EDGES).to_csv(),
        pd.DataFrame(EDGES).to_csv(header=False),
    ],
    ids=lambda content: repr(content[:20]),
)
def test_the_way_an_edge_list_is_saved_changes_nothing(content, tmp_path):
    assert graph(tmp_path, content).fingerprint == graph(tmp_path).fingerprint


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("{}.0", r"'1\d+\.0' is written '1\d+' in another column"),
        ('"{:,}"', r"'1,0\d+' is written '10\d+'"),
        ("{:.2E}", "exponent"),
    ],
)
def test_ids_reformatted_in_one_column_do_not_become_new_nodes(form, message, tmp_path):
    rows = [(1000 + a, form.format(1000 + b)) for a, b in EDGES]
    with pytest.raises(InputError, match=rf"edges.txt, line \d+: .*{message}"):
        graph(tmp_path, text(rows, header=None))


def test_nodes_that_count_up_are_not_taken_for_a_saved_index(tmp_path):
    ring = text([(node, (node + 1) % 20, 0.5) for node in range(20)], header=None)
    assert graph(tmp_path, ring).survey.totals == {"nodes": 20, "edges": 20}


def test_directions_repeats_and_loops_are_merged_and_counted(tmp_path):
    survey = graph(
        tmp_path, text(EDGES + [e[::-1] for e in EDGES[:7]] + [(99, 99)], header=None)
    ).survey
    assert survey.dropped == {"self-loops": 1, "repeated or reversed": 7}
    assert survey.totals == {"nodes": 21, "edges": len(EDGES)}


FEATURES = {
    "wide.csv": WIDE.to_csv(index_label="id"),
    "numbered.csv": pd.DataFrame(X).to_csv(index_label="id"),
    "index.csv": WIDE.to_csv(),
    "index and id.csv": WIDE[::-1].reset_index(names="node").to_csv(),
    "labelled.content": WIDE.assign(kind="Theory").to_csv(sep="\t", header=False),
    "numbered labels.csv": WIDE.assign(label=3).to_csv(sep=";", decimal=","),
    "long.csv": text(LONG + LONG[:3], header=("node_id", "feature_id", "value")),
    "long.txt": text(LONG[::-1], " ", None),
    "x.npy": lambda path: np.save(path, X),
    "sparse.npz": lambda path: save_npz(path, csr_array(X)),
    "ids.npz": lambda path: np.savez(path, x=X[::-1], ids=np.arange(20)[::-1]),
}


@pytest.mark.parametrize("name", FEATURES)
def test_each_node_gets_its_own_features(name, tmp_path):
    dataset = with_features(tmp_path, name, FEATURES[name])
    assert np.array_equal(
        dataset.training.features.toarray(), X[list(map(int, dataset.ids["nodes"]))]
    )


def test_nodes_may_lack_features_or_edges(tmp_path):
    dataset = with_features(tmp_path, "x.csv", WIDE.rename(index={3: 77}).to_csv())
    rows = dict(
        zip(dataset.ids["nodes"], dataset.training.features.toarray().tolist(), strict=True)
    )
    assert (rows["3"], rows["77"]) == ([0] * 4, X[3].tolist())
    assert "1 nodes have no features" in dataset.survey.files[-1]


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("x.csv", WIDE.to_csv(index=False), "first column must hold"),
        ("x.csv", WIDE.add_prefix("n", axis=0).to_csv(), "none of the edge list's nodes"),
        ("x.csv", WIDE.to_csv() + "20,1,oops,1,1\n", "line 22: value 'oops'"),
        ("x.csv", text([*LONG, (0, "f0", 99)], header=None), "another value"),
        ("x.npy", lambda path: np.save(path, X[:9]), "not numbered 0 to 8"),
        ("x.npy", lambda path: np.save(path, X * np.nan), "missing, infinite"),
        ("x.npy", lambda path: np.save(path, X.astype(object)), "cannot be read"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_bad_features_are_refused(name, save, message, tmp_path):
    with pytest.raises(InputError, match=message):
        with_features(tmp_path, name, save)


def test_without_features_each_node_learns_an_embedding(tmp_path):
    dataset = graph(tmp_path)
    assert np.array_equal(dataset.training.features.toarray(), np.eye(20))
    assert make_trainer("gcn", dataset.training).model.weights[0].shape == (20, 128)


def test_test_edges_do_not_move_the_validation_negatives(tmp_path):
    ring = [(node, (node + 1) % 200) for node in range(200)]
    files = {"train.csv": ring, "valid.csv": [(node, node + 7) for node in range(30)]}
    drawn = []
    for step in (20, 30):
        files["test.csv"] = [(node, node + step) for node in range(step)]
        dataset = read_folder(tmp_path, {k: text(v, header=None) for k, v in files.items()}, "link")
        drawn.append(dataset.training.valid.negatives.tolist())
    assert drawn[0] == drawn[1]


def test_a_given_split_of_edges(tmp_path):
    files = {
        "train.csv": EDGES[10:],
        "valid.csv": EDGES[:5],
        "test.csv": [*EDGES[5:10], EDGES[20][::-1]],
    }
    dataset = read_folder(tmp_path, {k: text(v, header=None) for k, v in files.items()}, "link")
    assert {tuple(sorted(map(int, e))) for e in named(dataset, dataset.test.pairs)} == set(
        EDGES[5:10]
    )
    assert dataset.survey.dropped == {"in test and in an earlier part too": 1}


@pytest.mark.parametrize(
    ("edges", "features", "shape", "count"),
    [
        ("ca-grqc.txt", None, (5242, 5242), 14_484),
        ("cora.cites", "cora.content.gz", (2708, 1433), 5278),
        ("twitch-edges.csv", "twitch-features.csv.gz", (7126, 2545), 35_324),
    ],
)
def test_real_files(edges, features, shape, count, real_data):
    folder = real_data / "samples"
    source = Source(location=str(folder / edges), features=features and str(folder / features))
    dataset = load(source, "link")
    assert (dataset.training.features.shape, dataset.survey.totals["edges"]) == (shape, count)


@pytest.mark.parametrize(("name", "edges"), [("citeseer", 4552), ("cora", 5278)])
def test_planetoid_is_read_as_pyg_reads_it(name, edges, real_data):
    from torch_geometric.io import read_planetoid_data

    dataset = load(Source(location=name), "link")
    oracle, node = (
        read_planetoid_data(str(real_data / name), name),
        np.array(dataset.ids["nodes"], int),
    )
    assert np.array_equal(dataset.training.features.toarray(), oracle.x.numpy()[node])
    found = as_set(np.sort(node[np.concatenate(parts(dataset))]))
    assert (found, len(found)) == (as_set(oracle.edge_index.T.sort(1).values), edges)
