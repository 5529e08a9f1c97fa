"""Ranking from a shortlist gives the lists and scores of ranking in full, ties included."""

import numpy as np
import pytest
import torch

from tests.helpers import random_pairs
from trainables.evaluation import ranking, shortlist
from trainables.evaluation.ranking import Ranker
from trainables.scoring import Computed, Dot, Listed

CPU = torch.device("cpu")
USERS = 150


def long_tailed(users, items):
    return users, items * torch.randn(len(items), 1).exp()


def with_twins(users, items):
    """A few items have the vector of another, or all but."""
    twins = len(items) // 60
    items[:twins], items[twins : 2 * twins] = (
        items[-twins:],
        items[-2 * twins : -twins] * (1 + 1e-7),
    )
    return users, items


def crowded(users, items):
    """Many leading items lie closer together than bfloat16 can tell, for a few of the users."""
    items[:80] = 3 * items[0] + 0.003 * items[:80]
    users[:, 0], items[:80, 0] = 1, -8
    users[::5] = items[0] + 0.1 * users[::5]
    return users, items


def out_of_reach(users, items):
    """A few users' best items are the shortest, and long items come close to those."""
    items[:, 0], users[:, 0] = 0.01 * items[:, 0], 0
    items[:40] *= 0.001
    items[:40, 0], users[::4] = torch.linspace(0.02, 0.03, 40), torch.eye(users.shape[1])[0]
    return users, items


def some_dislike_all(users, items):
    users[::7], users[1::7], items[:, 0] = 0, -10 * torch.eye(users.shape[1])[0], items[:, 0] + 9
    return users, items


VECTORS = {
    "plain": lambda users, items: (users, items),
    "long-tailed": long_tailed,
    "twins": with_twins,
    "crowded": crowded,
    "out of reach": out_of_reach,
    "some dislike all": some_dislike_all,
    "whole numbers": lambda users, items: (users.round(), items.round()),
    "tiny": lambda users, items: (users * 1e-22, items * 1e-22),
    "some tiny": lambda users, items: (users * torch.logspace(-44, 0, USERS)[:, None], items),
}


@pytest.fixture(params=["float32", "bfloat16"])
def precision(request, monkeypatch):
    monkeypatch.setattr("trainables.runtime.fast_precision", lambda _: request.param)
    monkeypatch.setitem(ranking._TILE, "cpu", (64, 640))


def ranker_for(items, k, seed):
    """Some users have seen nearly all, and some items are not offered."""
    rng = np.random.default_rng(seed)
    nearly_all = np.stack([np.full(items - 3, 9), rng.permutation(items)[3:]], 1).astype(np.int32)
    seen = np.concatenate([random_pairs(USERS, items, 8 * items, seed), nearly_all])
    return Ranker(np.arange(2, USERS), rng.random(items) < 0.95, seen, k, CPU)


def made(kind, items, seed):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return Dot(*VECTORS[kind](torch.randn(USERS, 16), torch.randn(items, 16)))


def in_full(ranker, scorer):
    return ranking._joined(ranker._in_full(scorer, ranker._shuffled))


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize(("items", "k"), [(130, 20), (1700, 1), (1900, 20), (5000, 5), (9500, 20)])
def test_the_lists_are_those_of_full_ranking(kind, items, k, precision):
    for seed in range(2):
        ranker, scorer = ranker_for(items, k, seed), made(kind, items, seed)
        torch.testing.assert_close(ranker.top(scorer), in_full(ranker, scorer), rtol=0, atol=0)


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize("items", [1900, 9500])
def test_no_item_off_the_shortlist_scores_above_its_ceiling(kind, items, precision):
    ranker, scorer = ranker_for(items, 20, 0), made(kind, items, 0)
    listed, scores, ceilings, _ = map(torch.cat, zip(*ranker._shortlists(scorer), strict=True))
    others = scorer.users[ranker.users].double() @ scorer.items.double().T
    others[tuple(ranker.seen.T)] = -torch.inf
    row, place = scores.isfinite().nonzero().T
    others[row, listed[row, place]] = -torch.inf
    assert (others[:, ranker.order].amax(1) <= ceilings).all()


@pytest.mark.parametrize("items", [1900, 9500])
def test_the_shortlist_settles_nearly_every_list(items, precision):
    ranker = ranker_for(items, 20, 0)
    *_, proven = ranker._from_shortlists(ranker._shortlists(made("plain", items, 0)))
    assert proven.float().mean() > 0.9


def test_short_items_are_not_scored(precision, monkeypatch):
    cells, product = [], shortlist._product

    def counted(vectors, items, hidden):
        cells.append(len(vectors) * len(items))
        return product(vectors, items, hidden)

    monkeypatch.setattr(shortlist, "_product", counted)
    ranker_for(9500, 20, 0).top(made("long-tailed", 9500, 0))
    assert 0 < sum(cells) < 0.4 * USERS * 9500


def test_scores_that_are_not_numbers_are_not_hidden(precision):
    scorer = made("plain", 1900, 0)
    scorer.items[:50] = torch.nan
    assert ranker_for(1900, 20, 0).top(scorer)[1].isnan().any()


@pytest.mark.parametrize("listed", [10, 21, 60])
@pytest.mark.parametrize("decimals", [1, 3, 6])
def test_listed_scores_rank_as_their_columns_do(listed, decimals):
    rng = torch.Generator().manual_seed(0)
    items = torch.rand(USERS, 700, generator=rng).argsort()[:, :listed]
    scorer = Listed(
        items, (torch.randn(items.shape, generator=rng) + 1).round(decimals=decimals), 700
    )
    ranker = ranker_for(700, 20, 0)
    expected = ranker.top(Computed(scorer.columns))
    torch.testing.assert_close(ranker.top(scorer), expected, rtol=0, atol=0)
