"""Searches of link models, from the file to the lists."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from search import api, data, recommend, train
from search.selection import tasks
from search.storage.trial import Trial
from tests.helpers import make_trainer
from trainables.data.datasets.synthetic import sample_network
from trainables.errors import InputError
from trainables.evaluation.metrics import Metric
from trainables.models import model_names
from trainables.scoring import Dot
from trainables.training.blend_weights import choose_weights

QUICK = {"confirm_seeds": 0, "task": "link"}
TREES = {"trees": 20, "examples": 1000, "steps": 4}
GCN = {"embedding_dim": 16, "epochs": 20}


@pytest.fixture
def split(no_ray, tmp_path):
    edges = np.unique(np.sort(sample_network()[0]), axis=0)
    edges = np.random.default_rng(0).permutation(edges[edges[:, 0] != edges[:, 1]])
    (tmp_path / "data").mkdir()
    parts = dict(zip(("test", "valid", "train"), np.split(edges, [150, 300]), strict=True))
    for name, part in parts.items():
        np.savetxt(tmp_path / "data" / f"{name}.txt", part, "%d")
    return tmp_path / "data", parts


def recall_of(lists, edges):
    wanted = pd.DataFrame(np.r_[edges, edges[:, ::-1]].astype(str), columns=["user", "item"])
    found = wanted.merge(lists, how="left")["rank"].notna()
    return found.groupby(wanted.user).mean().mean()


@pytest.mark.parametrize(
    ("model", "fixed"),
    [
        ("trees", TREES),
        ("gcn", GCN | {"decoder_layers": 1, "shared_neighbours": True, "hard_share": 0.2}),
        ("gcn", GCN | {"decoder_layers": 0, "shared_neighbours": False}),
    ],
)
@pytest.mark.parametrize("metric", ["auc", "recall@10"])
def test_the_exported_lists_give_the_reported_recall(model, fixed, metric, split):
    folder, parts = split
    options = QUICK | {"reading": {"valid_edges": metric == "auc"}}
    found = api.search(model, folder, set=fixed, metric=metric, trials=1, **options)
    fitted = api.load(found.folder, tested=True)
    lists = fitted.recommend(k=10)
    assert found.test["recall@10"] > 0.03  # guessing finds 0.013
    assert recall_of(lists, parts["test"]) == pytest.approx(found.test["recall@10"], abs=0.004)
    assert ("recall@10" in found.valid) == (metric != "auc") and "auc" in found.valid
    asked = lists[lists.user.isin(parts["test"].astype(str).ravel())]
    assert asked["item"].nunique() / len(fitted.items) == pytest.approx(
        found.test["coverage@10"], abs=0.01
    )
    assert fitted.score(lists[["user", "item"]]).score.tolist() == pytest.approx(
        lists.score.tolist(), abs=1e-3
    )
    summary = json.loads((found.folder / "summary.json").read_text())
    assert all("ndcg@10" in scores for scores in summary["baselines"].values())
    assert summary["confirmation"]["chance"]["score"] < found.test[metric]


@pytest.mark.parametrize("shared", [False, True])
def test_a_gcn_exports_vectors_and_says_if_they_are_not_the_whole_score(shared, split):
    fixed = GCN | {"decoder_layers": 0, "shared_neighbours": shared}
    found = api.search("gcn", split[0], set=fixed, trials=1, baselines=False, **QUICK)
    saved, pairs = np.load(found.folder / "embeddings.npz"), split[1]["train"].astype(str)
    vectors = pd.DataFrame(saved["nodes"], saved["node_ids"])
    dots = (vectors.loc[pairs[:, 0]].to_numpy() * vectors.loc[pairs[:, 1]].to_numpy()).sum(1)
    assert ("partial" in saved) == shared
    assert np.allclose(found.load().score(pairs).score, dots, atol=1e-4) != shared


def test_among_gives_true_scores_beyond_the_shortlist(split):
    fixed = TREES | {"shortlist": 3}
    fitted = api.search("trees", split[0], set=fixed, trials=1, baselines=False, **QUICK).load()
    lists = fitted.recommend(fitted.users[:3], k=20, among=fitted.items[100:140])
    assert fitted.score(lists[["user", "item"]]).score.tolist() == pytest.approx(
        lists.score.tolist()
    )


def test_a_blend_of_link_models_exports_and_retrains(split, command, monkeypatch):
    monkeypatch.setattr(tasks, "choose_weights", lambda scorers, *_: [0.5] * len(scorers))
    monkeypatch.setattr(Trial, "rank", property(lambda t: (t.model != "blend", -(t.score or 0), 0)))
    monkeypatch.setattr("search.selection.finalists._best_on_average", lambda ranked: ranked[0])
    found = api.search("auto", split[0], set=TREES | GCN, trials=4, baselines=False, **QUICK)
    assert {one["model"] for one in found.params["members"]} == {"gcn", "sage", "trees"}
    lists = api.load(found.folder, tested=True).recommend(k=10)
    assert recall_of(lists, split[1]["test"]) == pytest.approx(found.test["recall@10"], abs=0.004)
    code, out, err = command(train, f"{found.folder}/best.yaml --json")
    assert code == 0 and json.loads(out)["test"] == found.test, err
    code, _, err = command(train, f"{found.folder} --data {split[0]}/train.txt --all --out again")
    assert code == 0 and len(api.load("again").recommend(k=3)), err


def test_blend_weights_for_links_find_what_helps_and_drop_what_harms(samples):
    data, cpu = samples["link"].training, torch.device("cpu")
    trainer = make_trainer("gcn", data, **GCN)
    trainer.train(20)
    good = trainer.model.scorer()
    noise = Dot(*[torch.randn(data.nodes, 8, generator=torch.Generator().manual_seed(0))] * 2)
    for metric in ("auc", "ndcg@10"):
        scorers = [noise, good, Dot(-good.users, good.items)]
        weights = choose_weights(scorers, data, Metric.parse("link", metric), cpu)
        assert weights[1] - weights[2] > 4 * weights[0]


def test_a_folder_of_auto_keeps_the_models_that_it_began_with(split, monkeypatch):
    options = QUICK | {"set": GCN, "baselines": False, "out": "old"}
    with monkeypatch.context() as earlier:
        names = [name for name in model_names() if name != "trees"]
        earlier.setattr("search.config.build.model_names", lambda: names)
        api.search("auto", split[0], trials=2, **options)
    found = api.search("auto", split[0], trials=3, **options)
    assert set(pd.read_csv(found.folder / "trials.csv").model) == {"gcn", "sage"}


@pytest.fixture
def follows(no_ray):
    """Nodes on a line follow some of the next few, and never an earlier one."""
    rng = np.random.default_rng(0)
    source = rng.integers(200, size=1200)
    table = pd.DataFrame({"source": source, "target": source + rng.integers(1, 9, 1200)})
    table.drop_duplicates().to_csv("follows.csv", index=False)
    pd.DataFrame(rng.random((208, 3)), columns=[*"abc"]).rename_axis("id").to_csv("nodes.csv")
    return table.drop_duplicates().astype(str).set_axis(["user", "item"], axis=1)


@pytest.mark.parametrize(
    ("model", "fixed", "features"),
    [("trees", TREES, "nodes.csv"), ("gcn", GCN | {"propagation": "linear"}, None)],
)
def test_a_directed_graphs_scores_and_lists_follow_its_direction(model, fixed, features, follows):
    reading = {"directed": True, "features": features}
    found = api.search(model, "follows.csv", set=fixed, reading=reading, trials=1, **QUICK)
    assert found.test["auc"] > 0.9
    fitted = found.load()
    new = [(node, node + 4) for node in range(20, 180)]
    onward, back = (fitted.score(pairs).score for pairs in (new, [one[::-1] for one in new]))
    assert (onward > back).mean() > 0.8
    lists = fitted.recommend(k=3)
    assert lists.merge(follows).empty and (lists.user != lists["item"]).all()
    assert (lists.groupby("user").size() == 3).all()
    assert "50" not in set(fitted.recommend(["50"], k=500, keep_seen=True)["item"])


def test_a_directed_graph_keeps_both_directions_and_counts_only_its_own_edges(follows, command):
    both = pd.concat([follows, follows[:100].iloc[:, ::-1].set_axis(["user", "item"], axis=1)])
    both.to_csv("both.txt", header=False, index=False)
    code, out, _ = command(data, "both.txt --task link --directed --json")
    facts = json.loads(out)
    assert code == 0 and facts["edges"] == len(both) == sum(facts["split"].values())
    assert facts["nodes"] == len(np.unique(both))
    assert json.loads(command(data, "both.txt --task link --json")[1])["edges"] == len(follows)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("mirrored.txt --task link", "both directions"),
        ("follows.csv --task link --bipartite", "two sides"),
        ("follows.csv --task recommend", "for link models"),
        ("sample --task link", "undirected"),
    ],
)
def test_directed_is_refused_where_it_means_nothing(flags, words, follows, command):
    np.savetxt("mirrored.txt", np.r_[follows.to_numpy(), follows.to_numpy()[:, ::-1]], "%s")
    code, _, err = command(data, f"{flags} --directed")
    assert code == 2 and words in err


@pytest.mark.parametrize(("model", "fixed"), [("gcn", GCN | {"epochs": 60}), ("trees", TREES)])
def test_a_new_node_is_offered_those_with_features_like_its_own(model, fixed, command):
    rng, group = np.random.default_rng(0), np.arange(124) % 4
    nodes = pd.DataFrame(9 * np.eye(4)[group] + rng.random((124, 4)), columns=[*"abcd"])
    nodes.iloc[120:] *= 1.2  # beyond the scale that the model knows
    nodes[:120].to_csv("old.csv", index_label="id")
    nodes.to_csv("all.csv", index_label="id")
    first = rng.integers(120, size=400)
    np.savetxt(
        "edges.txt", np.stack([first, (first + 4 * rng.integers(1, 30, 400)) % 120], 1), "%d"
    )
    options = QUICK | {"reading": {"features": "old.csv"}, "baselines": False, "out": "out"}
    found = api.search(model, "edges.txt", set=fixed, trials=1, **options)
    new = [str(node) for node in range(120, 124)]
    assert found.load().recommend(new).score.isna().all()
    lists = api.load("out", features="all.csv").recommend(new)
    assert lists.score.notna().all()
    assert (group[lists.user.astype(int)] == group[lists["item"].astype(int)]).mean() > 0.9
    assert command(recommend, "out --features all.csv --users 120 --strict")[0] == 0
    for changed in nodes[5:], nodes.assign(e=1.0), nodes[[*"bacd"]]:
        changed.to_csv("changed.csv", index_label="id")
        with pytest.raises(InputError, match="was trained with"):
            api.load("out", features="changed.csv")
