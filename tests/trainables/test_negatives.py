import numpy as np
import pytest
import torch

from tests.helpers import make_trainer, tiny_interactions
from trainables.data.dataset import HeldOut, Interactions, distinct
from trainables.negatives import GroupedNegatives


def towns(count=4, users=120, items=200):
    """Each user has eight items of one town. A town is a number modulo `count`."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(users), 8)
    item = count * rng.integers(items // count, size=len(user)) + user % count
    train = distinct(np.stack([user, item], 1))
    return Interactions(users=users, items=items, train=train, valid=HeldOut())


def source(data, groups, device="cpu"):
    return GroupedNegatives(data, groups, torch.Generator(device).manual_seed(0))


@pytest.mark.parametrize("count", [1, 5, 16])
def test_every_item_counts_once_on_average_in_every_group(count, device):
    data = tiny_interactions()
    negatives, total = source(data, 3, device), torch.zeros(3, data.items, device=device)
    rounds = 8000 // count
    for _ in range(rounds):
        items, weights = negatives.draw(count)
        total.scatter_add_(1, items - data.users, weights)
    assert (total / rounds).cpu().numpy() == pytest.approx(1, abs=0.3)
    assert (total / rounds).mean(1).cpu().numpy() == pytest.approx(1, abs=0.03)


def test_groups_follow_the_graph_and_draw_their_own_items():
    data = towns()
    negatives = source(data, 4)
    members = negatives.group.argsort(stable=True).view(4, -1) % 4
    town = members.mode().values[:, None]
    assert (members == town).float().mean() > 0.9
    items, _ = negatives.draw(400)
    # Half are the group's own, and a quarter of the others are by chance.
    own = ((items - data.users) % 4 == town).float().mean()
    assert own.item() == pytest.approx(0.625, abs=0.05)


@pytest.mark.parametrize("groups", [2, 7, 19, 64])
def test_groups_are_equal_and_never_empty(groups):
    data = tiny_interactions()
    negatives, active = source(data, groups), np.unique(data.train[:, 0])
    sizes = negatives.group[active].bincount()
    assert len(sizes) == len(negatives.draw(4)[0]) == min(groups, len(active))
    assert negatives.largest == sizes.max() <= sizes.min() + 1


def test_one_user_with_one_item_can_be_trained_on():
    data = Interactions(users=1, items=2, train=np.array([[0, 0]], np.int32), valid=HeldOut())
    trainer = make_trainer("mf", data, loss="softmax", negative_groups=64, lr=0.05)
    trainer.train(10)
    own, other = trainer.model.scorer().columns(torch.tensor([0]))
    assert own > other
