"""The normalised and the approximate forms of the training-free recommenders."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import random_array

from tests.helpers import make_trainer, random_pairs, tiny_interactions
from trainables import reuse
from trainables.data.dataset import HeldOut, Interactions, distinct
from trainables.evaluation.metrics import Metric
from trainables.graph import ones_at
from trainables.models import find_model
from trainables.ops.item_blocks import item_blocks
from trainables.scoring import SparseDot

RECALL = Metric.parse("recommend")
shapes = pytest.mark.parametrize("shape", [(20, 30), (30, 20)])


def matrix_of(data):
    return ones_at(data.train, data.users, data.items).toarray().astype(float)


def scores_of(name, data, device="cpu", **params):
    scorer = make_trainer(name, data, device, **params).model.scorer()
    return scorer.columns(torch.arange(data.users, device=device)).T.cpu().numpy()


def ease_weights(held, l2, l2_power=0, user_power=0, item_power=0, blocks=None):
    """One ridge regression for each item."""
    users, items = (held.sum(side).clip(1) / held.sum(side).clip(1).mean() for side in (1, 0))
    gram = held.T * users**-user_power @ held
    weights = np.zeros_like(gram)
    for own, others in blocks or [(np.arange(len(gram)), [])]:
        for item in own:
            rest = [other for other in (*own, *others) if other != item]
            penalised = gram[np.ix_(rest, rest)] + np.diag(l2 * items[rest] ** l2_power)
            weights[rest, item] = np.linalg.solve(penalised, gram[rest, item])
    return weights * np.outer(items**item_power, items**-item_power)


@shapes
@pytest.mark.parametrize("block", [0, 30])
@pytest.mark.parametrize(
    "powers",
    [
        {},
        {"l2_power": 0.6, "user_power": 0.4},
        {"l2_power": 0.3, "user_power": 1, "item_power": 0.2},
    ],
)
def test_ease_is_a_weighted_ridge_regression(shape, block, powers, device):
    data = tiny_interactions(*shape)
    expected = matrix_of(data) @ ease_weights(matrix_of(data), 3, **powers)
    found = scores_of("ease", data, device, l2=3, block=block, **powers)
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("block", "kept"), [(1, 9), (12, 12), (12, 3)])
def test_sparse_ease_regresses_within_blocks_and_keeps_the_largest_weights(block, kept):
    data, params = tiny_interactions(60, 40, 500), {"l2": 3, "user_power": 0.5, "item_power": 0}
    blocks = item_blocks(ones_at(data.train, data.users, data.items), block)
    weights = ease_weights(matrix_of(data), blocks=blocks, **params)
    weights *= abs(weights) >= np.sort(abs(weights), 0)[-kept]
    found = scores_of("ease", data, block=block, weights_kept=kept, **params)
    assert found == pytest.approx(matrix_of(data) @ weights, abs=1e-5)


def test_blocks_cover_the_items_and_keep_to_communities():
    towns, shuffled = 6, np.random.default_rng(0).permutation(600)
    pairs = np.concatenate(
        [random_pairs(50, 100, 1500, n) + n * np.array([50, 100]) for n in range(towns)]
    )
    pairs[:, 1] = shuffled[pairs[:, 1]]
    blocks, town = item_blocks(ones_at(distinct(pairs), 300, 600), 200), np.argsort(shuffled) // 100
    assert sorted(np.concatenate([own for own, _ in blocks])) == list(range(600))
    covered = []
    for own, others in blocks:
        assert len({*own, *others}) == len(own) + len(others) <= 200
        covered += [np.sum(town[[*own, *others]] == town[item]) / 100 for item in own]
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize(
    ("name", "approximate"), [("ease", {"block": 400}), ("filter", {"candidates": 100})]
)
def test_the_approximate_form_scores_nearly_as_the_exact_one(name, approximate, samples):
    params = find_model(name).Params.presets[0] | ({"rank": 16} if name == "filter" else {})
    exact, near = (
        make_trainer(name, samples["recommend"].training, **params, **more).advance().score
        for more in ({}, approximate)
    )
    assert near == pytest.approx(exact, rel=0.05)


@shapes
@pytest.mark.parametrize("order", [1, 5])
@pytest.mark.parametrize("power", [0.2, 0.4, 0.3, 0])
def test_a_filter_gives_its_candidates_the_scores_that_they_had(shape, order, power, device):
    data = tiny_interactions(*shape)
    params = {"order": order, "flatness": 1.5, "power": power, "rank": 6, "low_power": 0.2}
    unseen, exact = matrix_of(data) == 0, scores_of("filter", data, device, **params)
    found = scores_of("filter", data, device, candidates=99, **params)
    assert found[unseen] == pytest.approx(exact[unseen], abs={0.3: 2e-3, 0: 2e-2}.get(power, 1e-4))


def test_a_filter_takes_the_polynomial_for_a_line_below_its_known_eigenvalues(monkeypatch):
    monkeypatch.setattr("trainables.models.filter._SHARED_RANK", 16)
    data = tiny_interactions()
    held = matrix_of(data)
    norm = held / np.sqrt(np.outer(held.sum(1).clip(1), held.sum(0).clip(1)))
    values, vectors = np.linalg.eigh(norm.T @ norm)
    # With f = 3, p(1 - 2 v) is this polynomial itself.
    gains = 0.5 - 0.5 * (1 - 2 * values) ** 3
    gains[:-16] = values[:-16] * (1 - (1 - values[-16]) ** 3) / values[-16]
    lift = held.sum(0).clip(1) ** 0.2
    expected = held / lift @ vectors * gains @ vectors.T * lift
    params = {"order": 3, "flatness": 3, "power": 0.2, "low_weight": 0, "rank": 4}
    found = scores_of("filter", data, candidates=30, **params)
    assert found[held == 0] == pytest.approx(expected[held == 0], abs=1e-4)


@pytest.mark.parametrize("items", [90, 2500])
def test_a_filters_candidates_are_the_unseen_items_that_walks_reach_most(items, device):
    data = tiny_interactions(70, items, 12 * items)
    held = matrix_of(data)
    degrees = held.sum(0).clip(1)
    norm = held / np.sqrt(np.outer(held.sum(1).clip(1), degrees))
    reach = held * degrees**-0.4 @ norm.T @ norm * degrees**0.3 * (held == 0)
    chosen = make_trainer("filter", data, device, candidates=9).model.scorer().items.cpu().numpy()
    found = np.sort(np.take_along_axis(reach, chosen, 1))
    assert found == pytest.approx(np.sort(reach)[:, -9:], rel=1e-3)


def test_itemknn_covers_rp3beta():
    data, beta = tiny_interactions(), 0.3
    held = matrix_of(data)
    users, items = held.sum(1).clip(1), held.sum(0).clip(1)
    walks = (held / items).T @ (held / users[:, None]) / items**beta
    np.fill_diagonal(walks, 0)
    found = scores_of("itemknn", data, asymmetry=beta, user_power=1, voter_weight=-beta)
    assert found == pytest.approx(held @ walks, abs=1e-6)


@pytest.mark.parametrize("density", [0.02, 0.6])
def test_a_sparse_product_with_few_terms_or_many(density):
    users, items = (random_array((n, 40), density=density, rng=n, format="csr") for n in (9, 50))
    found = SparseDot(users, items).columns(torch.tensor([4, 0, 8])).numpy()
    assert found == pytest.approx((items @ users.T).toarray()[:, [4, 0, 8]])


def shaped(users, items, each=35):
    train = np.stack([np.arange(users, dtype=np.int32).repeat(each)] * 2, 1)
    return Interactions(users=users, items=items, train=train, valid=HeldOut())


@pytest.mark.parametrize(
    ("users", "items", "sparse"),
    [(600, 6000, False), (13_000, 8000, False), (3000, 10**6, False), (30_000, 40_000, True)],
)
def test_ease_is_sparse_only_where_dense_is_too_large_or_too_slow(users, items, sparse):
    kind, data = find_model("ease"), shaped(users, items)
    params = kind.Params.parse(kind.settings_on(data, RECALL))
    assert bool(params.block) == sparse
    assert kind.memory(params, data) < 4e9 and kind.core_seconds(params, data) < 60


def test_a_filter_takes_candidates_on_large_data_and_enough_for_the_metric():
    def settings(users, k):
        metric = Metric.parse("recommend", f"recall@{k}")
        return find_model("filter").settings_on(shaped(users, users), metric)

    assert settings(3000, 20) == settings(30_000, 500) == {}
    assert [settings(30_000, k)["candidates"] for k in (5, 20, 50)] == [200, 200, 500]


def test_a_recipe_that_names_no_approximation_has_none():
    assert find_model("ease").Params.parse({"l2": 50}).block == 0
    assert find_model("filter").Params.parse({"rank": 50}).candidates == 0


@pytest.mark.parametrize(
    ("name", "trials"),
    [
        ("filter", [{"rank": 8}, {"rank": 64}]),
        ("filter", [{"rank": 8, "candidates": 200}, {"rank": 520, "candidates": 200}]),
        ("ease", [{"user_power": 1}, {}]),
        ("ease", [{"block": 100}]),
    ],
)
def test_what_is_kept_is_counted(name, trials, samples):
    data, kind = replace(samples["recommend"].training), find_model(name)
    for params in trials:
        make_trainer(name, data, **params).advance()

    def size(value):
        if isinstance(value, torch.Tensor | np.ndarray):
            return value.nbytes
        return sum(map(size, value if isinstance(value, tuple | list) else vars(value).values()))

    kept = sum(size(value) for _, value, _ in reuse._kept[id(data)].values.values())
    assert 0.7 < kept / (4 * kind.kept_values(kind.Params.parse(trials[-1]), data)) <= 1
