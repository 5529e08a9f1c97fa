from collections import Counter

import numpy as np
import pytest
import torch

from tests.helpers import as_set, random_pairs, tiny_network
from trainables.data.dataset import distinct
from trainables.ops.dropout import dropout_mask
from trainables.sampling import NonEdgeSampler, TripleSampler


def draw(pairs, users, items, by, epochs=1, device="cpu"):
    sampler = TripleSampler(pairs, users, items, torch.Generator(device).manual_seed(0))
    batches = [batch for _ in range(epochs) for batch in sampler.epoch(64, by)]
    return torch.cat(batches, 1).cpu().numpy().T - [0, users, users]


@pytest.mark.parametrize("by", ["users", "pairs"])
@pytest.mark.parametrize(("users", "items"), [(40, 7), (7, 40), (15, 15)])
def test_negatives_are_exactly_the_items_a_user_lacks(users, items, by, device):
    pairs = random_pairs(users, items, 120)
    triples = draw(pairs, users, items, by, epochs=100, device=device)
    assert len(triples) == 100 * len(pairs)
    every = {(user, item) for user in pairs[:, 0].tolist() for item in range(items)}
    assert as_set(triples[:, :2]) == as_set(pairs)
    assert as_set(triples[:, ::2]) == every - as_set(pairs)


def test_negatives_are_uniform():
    counts = Counter(draw(np.array([[0, 0], [0, 3], [0, 4]]), 1, 7, "pairs", 2000)[:, 2].tolist())
    assert counts.keys() == {1, 2, 5, 6}
    assert all(abs(count - 1500) < 150 for count in counts.values())


def test_pairs_come_once_an_epoch_and_users_equally_often():
    pairs = distinct(np.array([[0, 0], *[[1, item] for item in range(9)]]))
    assert sorted(draw(pairs, 2, 20, "pairs")[:, :2].tolist()) == pairs.tolist()
    assert draw(pairs, 2, 20, "users", 300)[:, 0].mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("by", ["users", "pairs"])
def test_a_user_with_every_item_is_passed_over(by):
    pairs = np.array([[0, 0], [0, 1], [1, 0]])
    assert draw(pairs, 2, 2, by).tolist() == [[1, 0, 1]] * 3


def test_non_edges_are_all_pairs_outside_the_training_edges(device):
    data = tiny_network()
    sampler = NonEdgeSampler(data.train, data.nodes, torch.Generator(device).manual_seed(0))
    drawn = as_set(sampler.draw(5000).T.cpu().sort(1).values)
    every = {(a, b) for b in range(data.nodes) for a in range(b)}
    assert drawn == every - as_set(data.train)
    assert as_set(data.valid.pairs) <= drawn


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(rate, device):
    like = torch.empty(100_003, 3, device=device)
    mask = dropout_mask(like, rate, torch.Generator(device).manual_seed(0))
    assert (mask == 0).float().mean().item() == pytest.approx(rate, abs=0.005)
    assert mask.mean().item() == pytest.approx(1, abs=0.02)
