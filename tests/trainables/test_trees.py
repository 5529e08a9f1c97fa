"""Boosted trees over pair features, and the parts that they are made of."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from scipy.sparse import eye_array
from sklearn.ensemble import HistGradientBoostingClassifier

from tests.helpers import as_set, make_trainer, network_with_hubs, random_pairs, tiny_network
from trainables.data.dataset import HeldOut, Network, distinct
from trainables.evaluation.evaluator import as_columns
from trainables.evaluation.link_lists import tested_lists as lists_of
from trainables.graph import undirected
from trainables.ops.forest import Forest
from trainables.ops.pair_features import Content, PairFeatures
from trainables.ops.paths import Neighbours
from trainables.ops.proposal import Proposal

CPU = torch.device("cpu")
QUICK = {"trees": 30, "examples": 1500, "steps": 6}


def network(edges, nodes, **fields):
    features = eye_array(nodes, dtype=np.float32, format="csr")
    return Network(nodes=nodes, features=features, train=edges, valid=HeldOut(), **fields)


def all_pairs(nodes):
    return np.divmod(np.arange(nodes**2), nodes)


def trained(data, seed=0, **params):
    trainer = make_trainer("trees", data, seed=seed, **QUICK | params)
    trainer.advance()
    return trainer


@pytest.fixture(scope="module")
def model(samples):
    return trained(samples["link"].training, shortlist=20).model


@pytest.mark.parametrize("leaves", [2, 7, 32])
def test_a_forest_predicts_what_scikit_learn_does(leaves):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(2000, 5)).round(1).astype(np.float32)
    labels = table[:, 0] * table[:, 1] + table[:, 2] > rng.normal(size=2000)
    forest = Forest(25, leaves)
    forest.grow(table, labels, min_samples_leaf=5)
    booster = HistGradientBoostingClassifier(max_iter=25, max_leaf_nodes=leaves, min_samples_leaf=5)
    unseen = np.concatenate([table[:300], rng.normal(size=(300, 5)).astype(np.float32) * 3])
    theirs = booster.fit(table, labels).decision_function(unseen)
    base = np.log(labels.mean() / (1 - labels.mean()))
    assert forest.predictor()(unseen) + base == pytest.approx(theirs, abs=1e-4)


def test_walks_are_those_of_the_dense_matrices():
    data = tiny_network()
    links = undirected(data.train, data.nodes).toarray()
    step, (a, b) = links / links.sum(0).clip(1), all_pairs(data.nodes)
    _, walks = PairFeatures(data.train, data, None, 6)(a, b)
    assert walks[0] == pytest.approx((step @ links).ravel())
    assert walks[1] == pytest.approx((step @ step @ links).ravel(), abs=1e-5)


def test_features_ignore_the_order_of_a_pair():
    data = tiny_network()
    features, (a, b) = PairFeatures(data.train, data, Content.of(data), 8), all_pairs(data.nodes)
    assert features(a, b)[0] == pytest.approx(features(b, a)[0], rel=0.01)


@pytest.mark.parametrize(("left", "steps"), [(0, 6), (0, 2), (6, 6)])
def test_non_edges_are_drawn_with_the_odds_that_are_claimed(left, steps):
    edges = random_pairs(6, 8, 20) + np.int32([0, 6]) if left else tiny_network().train
    data = network(edges, 14, left=left)
    features = PairFeatures(edges[3:], data, None, steps)
    proposal, count = Proposal(features, edges), 600_000
    drawn = np.sort(proposal.draw(count, np.random.default_rng(0)))
    pairs, times = np.unique(drawn, axis=0, return_counts=True)
    linked = np.unique(edges)
    wanted = {(a, b) for a in linked for b in linked if (a < left <= b if left else a < b)}
    assert as_set(pairs) == wanted - as_set(edges)
    odds = proposal.odds(*pairs.T, features(*pairs.T)[1])
    assert times / (2 * count) == pytest.approx(odds, rel=0.12)
    assert proposal.columns(torch.arange(14)).exp()[tuple(pairs.T)] == pytest.approx(odds, rel=1e-4)


def test_trees_beat_adamic_adar_on_pairs_and_on_lists():
    data = network_with_hubs(400)
    scores = {}
    for trainer in trained(data), make_trainer("adamic_adar", data):
        unseen = replace(data, valid=HeldOut())
        lists = lists_of(trainer.model.scorer(), unseen, data.valid.pairs, CPU)
        scores[trainer.recipe.model] = np.array(
            [trainer.validate().score, lists.scores["recall@10"]]
        )
    assert (scores["trees"] > scores["adamic_adar"] + 0.03).all()


def test_a_seed_fixes_the_trees_and_validation_does_not_shape_them(samples):
    data = samples["link"].training
    fewer = replace(data, valid=HeldOut(data.valid.pairs[::2], data.valid.negatives[::2]))
    first, again, other = (
        trained(part, seed).best_weights["forest.value"]
        for part, seed in ((data, 1), (fewer, 1), (data, 2))
    )
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_stored_trees_score_as_they_did(model):
    fresh = make_trainer("trees", model.data, seed=5, **QUICK).model
    pairs = as_columns(model.data.valid.pairs, CPU)
    untrained = fresh.scorer().pairs(*pairs)
    fresh.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.weights_copy())))
    assert torch.equal(fresh.scorer().pairs(*pairs), model.scorer().pairs(*pairs))
    assert not torch.equal(untrained, model.scorer().pairs(*pairs))


def test_a_shortlist_has_true_scores_and_all_else_comes_after(model):
    scorer, nodes = model.scorer(), torch.arange(0, 40, 3)
    listed, whole = scorer.columns(nodes).T, scorer.in_full().columns(nodes).T
    _, items, chosen = scorer.shortlists(nodes)
    for node, ours, true, own, kept in zip(nodes, listed, whole, items, chosen, strict=True):
        own = own[kept]
        assert 20 <= len(own) <= 40 and node not in own
        assert not set(own.tolist()) & set(scorer.links[[int(node)]].indices)
        assert torch.equal(ours[own], true[own])
        assert set(ours.topk(len(own)).indices.tolist()) == set(own.tolist())


def test_lists_of_a_two_sided_graph_cross_over():
    edges = random_pairs(40, 60, 500) + np.int32([0, 40])
    trainer = make_trainer("trees", network(edges, 100, left=40), shortlist=10, **QUICK)
    trainer.train(1)
    best = trainer.model.scorer().columns(torch.tensor([0, 50])).topk(10, dim=0).indices
    assert (best[:, 0] >= 40).all() and (best[:, 1] < 40).all()


@pytest.mark.parametrize("nodes", [300, 20_000])
def test_shared_neighbours_are_those_of_the_product(nodes):
    pairs = random_pairs(300, 300, 4000) * (nodes // 300)
    links = undirected(distinct(np.sort(pairs[pairs[:, 0] != pairs[:, 1]])), nodes)
    a, b = (random_pairs(300, 300, 3000, seed=1) * (nodes // 300)).T
    found = Neighbours(links).shared(a, b, np.ones((1, nodes)))[0]
    assert found.any() and np.array_equal(found, (links @ links)[a, b])


@pytest.mark.parametrize("name", ["adamic_adar", "trees"])
def test_memory_follows_the_edges_around_a_hub(name):
    """The hub's row for each of its 3,000 pairs would take a gigabyte."""
    nodes = 50_000
    spokes = np.stack([np.zeros(nodes - 1), np.arange(1, nodes)], 1).astype(np.int32)
    others = random_pairs(nodes // 2, nodes // 2, 3000) + np.int32([1, nodes // 2])
    data = replace(network(spokes[3000:], nodes), valid=HeldOut(spokes[:3000], others))
    trainer = make_trainer(name, data, **(QUICK | {"steps": 2} if name == "trees" else {}))
    tracemalloc.start()
    try:
        trainer.advance()
        assert tracemalloc.get_traced_memory()[1] < 3e8
    finally:
        tracemalloc.stop()
