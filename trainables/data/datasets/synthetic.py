"""The generated `sample` data: hidden tastes and topics, noisy enough that tuning matters."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array


def sample_interactions(users: int = 500, items: int = 800) -> pd.DataFrame:
    """Each user picks a skewed number of items, by taste and by popularity."""
    rng = np.random.default_rng(0)
    taste = rng.normal(size=(users, 12)) @ rng.normal(size=(12, items))
    appeal = 0.6 * taste + rng.normal(size=items) + rng.gumbel(size=(users, items))
    counts = np.clip(rng.lognormal(3.2, 0.6, users).astype(int), 5, items // 4)
    user, place = np.nonzero(np.arange(items) < counts[:, None])
    item = np.argsort(-appeal, axis=1, kind="stable")[user, place]
    return pd.DataFrame({"user": [f"u{n}" for n in user], "item": [f"i{n}" for n in item]})


def sample_network(nodes: int = 800, words: int = 400) -> tuple[NDArray[np.int64], csr_array]:
    """Nodes link to others on a similar topic, and their words hint at that topic."""
    rng = np.random.default_rng(0)
    topic = rng.normal(size=(nodes, 8))
    topic /= np.linalg.norm(topic, axis=1, keepdims=True)

    def best(affinity: NDArray[np.float64], count: int) -> NDArray[np.int64]:
        chosen = np.argsort(-affinity - rng.gumbel(size=affinity.shape), axis=1, kind="stable")
        return np.stack([np.arange(nodes).repeat(count), chosen[:, :count].ravel()], axis=1)

    edges = best(8 * topic @ topic.T, 4)
    used = best(1.2 * topic @ rng.normal(size=(8, words)), 15)
    return edges, csr_array((np.ones(len(used)), used.T), shape=(nodes, words))
