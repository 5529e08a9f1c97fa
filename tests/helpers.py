import numpy as np
import torch
from scipy.sparse import csr_array

from trainables.data.parts import HeldOut, Interactions, Network, distinct
from trainables.metrics import DEFAULTS
from trainables.models import find_model
from trainables.trainer import Recipe, Trainer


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


def make_trainer(model, data, device="cpu", seed=0, **params):
    metric = DEFAULTS[find_model(model).task]
    return Trainer(Recipe(model=model, params=params, metric=metric, seed=seed), data, str(device))


def dense_adjacency(edges, nodes, self_loops=False):
    matrix = torch.eye(nodes) * self_loops
    for a, b in edges.tolist():
        matrix[a, b] = matrix[b, a] = 1
    scale = matrix.sum(1).pow(-0.5).nan_to_num(posinf=0)
    return scale[:, None] * matrix * scale


def to_dense(matrix):
    """Without the product under test."""
    offsets, columns = matrix.pattern.offsets.cpu(), matrix.pattern.columns.cpu()
    dense = torch.zeros(len(offsets) - 1, matrix.pattern.width)
    rows = torch.repeat_interleave(offsets.diff())
    return dense.index_put_((rows.long(), columns.long()), matrix.values.cpu(), accumulate=True)
