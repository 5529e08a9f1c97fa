import numpy as np
import torch
from scipy.sparse import csr_array

from trainables.data.dataset import HeldOut, Interactions, Network, distinct
from trainables.data.datasets.synthetic import sample_interactions
from trainables.evaluation.metrics import DEFAULTS
from trainables.models import find_model
from trainables.training.trainer import Recipe, Trainer

# A model of the user's whose trials last long enough to be caught in the middle.
SLOW_MODEL = """
import time
from trainables.models.mf import MF

class Slow(MF):
    def backward(self, batch):
        time.sleep(0.02)
        return super().backward(batch)

MODEL = Slow
"""


def write_split(folder, test_rows=slice(0, None, 8)):
    table = sample_interactions(120, 150)
    folder.mkdir(parents=True)
    table.drop(table.index[::8]).to_csv(folder / "train.csv", index=False)
    table.iloc[test_rows].to_csv(folder / "test.csv", index=False)
    return folder


def random_pairs(users, items, count, seed=0):
    rng = np.random.default_rng(seed)
    return distinct(np.stack([rng.integers(users, size=count), rng.integers(items, size=count)], 1))


def as_set(pairs):
    return set(map(tuple, np.asarray(pairs).tolist()))


def tiny_interactions(users=20, items=30, count=90):
    """The last user and the last item have no training pair."""
    train = random_pairs(users - 1, items - 1, count)
    valid = HeldOut(np.array([[0, items - 1], [users - 1, 0]], np.int32))
    return Interactions(users=users, items=items, train=train, valid=valid)


def tiny_network(nodes=14):
    """The last node has no edge, and the first no feature."""
    pairs = random_pairs(nodes - 1, nodes - 1, 40)
    edges = distinct(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1))
    rng = np.random.default_rng(0)
    features = rng.integers(4, size=(nodes, 9)) * (rng.random((nodes, 9)) < 0.6)
    features[0] = 0
    features = csr_array(features.astype(np.float32))
    return Network(nodes=nodes, features=features, train=edges[2:], valid=HeldOut(edges[:2]))


def network_with_hubs(nodes=300):
    rng = np.random.default_rng(0)
    ends = (nodes * rng.random((1500, 2)) ** 3).astype(int)
    edges = distinct(np.sort(ends[ends[:, 0] != ends[:, 1]], axis=1))
    valid = HeldOut(edges[::10], random_pairs(nodes, nodes, 120))
    features = csr_array(np.eye(nodes, dtype=np.float32))
    train = np.delete(edges, np.s_[::10], axis=0)
    return Network(nodes=nodes, features=features, train=train, valid=valid)


def all_known(users, items):
    return np.ones(users, bool), np.ones(items, bool)


def make_trainer(model, data, device="cpu", seed=0, **params):
    metric = DEFAULTS[find_model(model).task]
    return Trainer(Recipe(model=model, params=params, metric=metric, seed=seed), data, str(device))


def dense_adjacency(edges, nodes, self_loops=False, powers=(0.5, 0.5)):
    matrix = torch.eye(nodes) * self_loops
    for a, b in edges.tolist():
        matrix[a, b] = matrix[b, a] = 1
    left, right = (matrix.sum(1).clamp(min=1) ** -power for power in powers)
    return left[:, None] * matrix * right


def to_dense(matrix):
    """Without the product under test."""
    offsets, columns = matrix.pattern.offsets.cpu(), matrix.pattern.columns.cpu()
    dense = torch.zeros(len(offsets) - 1, matrix.pattern.width)
    rows = torch.repeat_interleave(offsets.diff())
    return dense.index_put_((rows.long(), columns.long()), matrix.values.cpu(), accumulate=True)
