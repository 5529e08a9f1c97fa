import tracemalloc
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
import torch

from tests.helpers import as_set, make_trainer, random_pairs
from tests.reading import ROWS, named, parts, read, text
from trainables.data.adequacy import why_untunable
from trainables.data.dataset import HeldOut, Interactions
from trainables.data.source import Source
from trainables.data.splits import deal

KINDS = ["random", "user", "time", "latest", "leave-one-out"]


def dealt(kind, seed, ratios=(0.8, 0.1, 0.1), users=40):
    pairs = random_pairs(users, 60, 12 * users, seed)
    times = np.random.default_rng(seed).integers(50, size=len(pairs)).astype(float)
    source = Source(location="", split=kind, split_seed=seed, ratios=ratios)
    return pairs[:, 0], times, deal(pairs, times if kind != "user" else None, source)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(5))
def test_every_split_is_disjoint_complete_and_its_seeds_alone(kind, seed, tmp_path):
    rows = [(u, i, 5, 10**9 + (u * i) % 7) for u, i in random_pairs(30, 40, 400, seed).tolist()]
    dataset = read(tmp_path, text(rows), split=kind, split_seed=seed)
    sets = list(map(as_set, parts(dataset)))
    assert all(sets)
    assert len(set.union(*sets)) == sum(map(len, parts(dataset))) == len(rows)
    known = named(dataset, dataset.training.merged().train)
    assert known <= {(str(user), str(item)) for user, item, *_ in rows}
    assert {item for _, item in known} == set(dataset.ids["items"])

    # Neither training nor any global random state has a say.
    make_trainer("lightgcn", dataset.training, seed=seed + 7).train(1)
    np.random.seed(seed + 7)
    assert list(map(as_set, parts(dataset))) == sets
    again, other = (read(tmp_path, text(rows[::-1]), split=kind, split_seed=s) for s in (seed, 99))
    assert again.fingerprint == dataset.fingerprint != other.fingerprint


@pytest.mark.parametrize("kind", KINDS[:4])
def test_parts_have_their_shares(kind):
    *_, part = dealt(kind, 0, "70/10/20", users=2000)
    assert np.bincount(part) / len(part) == pytest.approx([0.7, 0.1, 0.2], abs=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_by_time_nothing_held_out_is_older_than_what_is_trained_on(seed):
    _, times, part = dealt("time", seed)
    assert times[part == 0].max() <= times[part == 1].min()
    assert times[part == 1].max() <= times[part == 2].min()


@pytest.mark.parametrize("seed", range(5))
def test_per_user_each_user_keeps_their_share(seed):
    user, _, part = dealt("user", seed)
    trained = np.bincount(user[part == 0])
    assert (abs(trained - 0.8 * np.bincount(user)) < 1).all()


@pytest.mark.parametrize("seed", range(5))
def test_leave_one_out_holds_each_users_last_two(seed):
    user, times, part = dealt("leave-one-out", seed)
    for one in np.unique(user):
        own, when = part[user == one], times[user == one]
        assert [*when[own == 1], *when[own == 2]] == sorted(when)[-2:]


@pytest.mark.parametrize("kind", ["user", "leave-one-out"])
def test_a_user_with_one_pair_keeps_it(kind):
    pairs = np.stack([np.arange(50), np.zeros(50, int)], 1)
    assert not deal(pairs, None, Source(location="", split=kind)).any()


@pytest.mark.parametrize("task", ["recommend", "link"])
@pytest.mark.parametrize("k", [2, 3])
def test_the_k_core_is_networkxs(task, k, tmp_path):
    pairs = [(f"a{a}", f"b{b}") for a, b in random_pairs(60, 60, 220).tolist()]
    core = nx.k_core(nx.Graph(pairs), k)
    dataset = read(tmp_path, text(pairs, header=None), task=task, k_core=k)
    *nodes, edges = dataset.survey.totals.values()
    assert (sum(nodes), edges) == (len(core), core.number_of_edges())
    assert dataset.survey.dropped == {f"outside the {k}-core": len(pairs) - edges}
    assert all(core.has_edge(*pair) for pair in named(dataset, dataset.training.train))


@pytest.mark.parametrize("seed", range(10))
def test_link_parts_and_negatives_are_disjoint_as_unordered_pairs(seed, tmp_path):
    edges = random_pairs(12, 12, 70, seed).tolist()  # dense, with loops and both directions
    dataset = read(tmp_path, text(edges, header=None), task="link", split_seed=seed)
    arrays = [*parts(dataset), dataset.training.valid.negatives, dataset.test.negatives]
    sets = [set(map(frozenset, named(dataset, array))) for array in arrays]
    assert list(map(len, sets)) == list(map(len, arrays))
    assert len({len(one) for one in sets[1:]}) == 1
    assert all(len(pair) == 2 for one in sets for pair in one)
    assert not any(one & other for one, other in combinations(sets, 2))
    assert set.union(*sets[:3]) == {
        frozenset(map(str, edge)) for edge in edges if len(set(edge)) > 1
    }


@pytest.mark.parametrize(
    ("task", "rows", "message"),
    [
        ("recommend", [row[:2] for row in ROWS[:5]], "too little data to split"),
        ("recommend", [(user, "only") for user in range(30)], "every user has every item"),
        ("recommend", [(f"u{n}", n % 7) for n in range(30)], "no validation user"),
        ("link", list(combinations(range(7), 2)), "too dense"),
    ],
)
def test_data_that_cannot_be_tuned_on_says_why(task, rows, message, tmp_path):
    assert message in why_untunable(read(tmp_path, text(rows, header=None), task=task))


def test_a_user_without_held_out_items_is_not_averaged_over():
    train = np.array([[0, 0], [1, 1]], np.int32)
    data = Interactions(users=2, items=2, train=train, valid=HeldOut(np.array([[0, 1]], np.int32)))
    trainer = make_trainer("lightgcn", data)
    assert trainer.validator()["recall@20"] == 1


def test_memory_follows_the_interactions_and_not_users_times_items(tmp_path):
    rows = [(f"u{n // 2}", f"i{n}") for n in range(60_000)]
    tracemalloc.start()
    dataset = read(tmp_path, text(rows, header=None))
    trainer = make_trainer("lightgcn", dataset.training, embedding_dim=4)
    validate = trainer.validator
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with torch.profiler.profile(profile_memory=True) as profile:
        trainer.train(1)
        validate()
    largest = max(event.cpu_memory_usage for event in profile.events())
    assert 0 < max(peak, largest) < dataset.training.users * dataset.training.items / 20


@pytest.mark.parametrize("seed", range(5))
def test_a_cut_in_time_is_that_of_a_stable_sort_with_ties_in_the_seeds_order(seed):
    _, times, part = dealt("time", seed)
    order = np.random.default_rng(seed).permutation(len(times))
    assert (np.diff(part[order[np.argsort(times[order], kind="stable")]]) >= 0).all()
