"""Generated tables, each with one trap in it."""

import numpy as np
import pandas as pd


def dislikes():
    """200 users in four tastes. Each rates 20 of their taste's 30 items, with 1 or 5."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{30 * (user % 4) + item}", rng.choice([1, 5], p=[0.3, 0.7]))
        for user in range(200)
        for item in rng.choice(30, 20, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating"])


def newcomers():
    """Users and items keep arriving, and each user is soon gone."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{user // 4 + item}", 1_700_000_000 + 1000 * user + 2001 * step)
        for user in range(200)
        for step, item in enumerate(rng.choice(20, 10, replace=False))
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def fashions():
    """Ten weeks of 200 users in four tastes. Each week, five new items are in fashion."""
    rng, count = np.random.default_rng(0), 3000
    user, day = rng.integers(200, size=count), np.sort(rng.uniform(0, 70, count))
    hits = [f"hit{int(one // 7)}_{rng.integers(5)}" for one in day]
    own = [f"i{one % 4}_{rng.integers(25)}" for one in user]
    columns = {
        "user": [f"u{one}" for one in user],
        "item": np.where(rng.random(count) < 0.4, hits, own),
        "timestamp": 1_704_067_200 + (86_400 * day).astype(int),  # from 2024-01-01
    }
    return pd.DataFrame(columns).drop_duplicates(["user", "item"], ignore_index=True)


def all_new():
    """Every user of the last tenth is new."""
    rng = np.random.default_rng(0)
    old = {(f"u{u}", f"i{5 * i + u % 5}") for u, i in rng.integers([200, 20], size=(3000, 2))}
    rows = [(*pair, 1_600_000_000 + rng.integers(10**6)) for pair in sorted(old)]
    rows += [(f"n{k // 5}", f"i{k % 100}", 1_700_000_000 + k) for k in range(len(old) // 9 + 5)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def noise(left, right, rows, seed=0, timed=False):
    """Pairs drawn uniformly: there is nothing to learn."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers([left, right], size=(rows, 2)).T
    table = pd.DataFrame({"a": [f"a{n}" for n in a], "b": [f"b{n}" for n in b]})
    table = table.drop_duplicates().set_axis(["user", "item"], axis=1)
    return table.assign(timestamp=10**9 + rng.integers(10**6, size=len(table))) if timed else table


def groups():
    """Edges inside six groups, and features that show the group."""
    rng, group = np.random.default_rng(0), np.arange(600) % 6
    a = rng.integers(600, size=900)
    edges = pd.DataFrame({"source": a, "target": rng.integers(100, size=900) * 6 + group[a]})
    return edges, pd.DataFrame(np.eye(6, dtype=int)[group]).add_prefix("group").rename_axis("id")


def single_rows():
    """Ten tastes, with 300 users who have one item each; for 20 of them, nobody else has it."""
    rng = np.random.default_rng(0)
    liking = 1 / np.arange(1, 31) / (1 / np.arange(1, 31)).sum()
    rows = [
        (f"u{user}", f"i{user % 10}_{item}")
        for user in range(300)
        for item in rng.choice(30, 10, replace=False, p=liking)
    ]
    rows += [(f"s{user}", f"i{user % 10}_{user % 4}") for user in range(280)]
    rows += [(f"lone{user}", f"rare{user}") for user in range(20)]
    rows += [
        (f"u{user}", f"hit{item}") for user in range(0, 300, 2) for item in range(user % 7 % 4)
    ]
    return pd.DataFrame(rows, columns=["user", "item"])


# It learns nothing, and offers the items with the fewest training pairs.
LIKES_UNTRAINED = """
import numpy as np
import torch
from trainables.recommender import Recommender
from trainables.sparse import pick

class MODEL(Recommender):
    def blocks(self, rows):
        counts = np.bincount(self.data.train[:, 1], minlength=self.data.items)
        column = torch.tensor(np.r_[np.ones(self.data.users), -counts], device=self.device)
        return [pick(column[:, None].float() + 0 * self.embedding, rows)]
"""
