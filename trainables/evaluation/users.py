"""Scoring a sample of the users, where ranking every item for all of them would take too long."""

import numpy as np

from trainables.data.dataset import HeldOut, Interactions, TrainingData

# Fewer users cannot tell two good models apart, whatever they cost.
FEWEST_USERS = 2000
# For a rough score, users with many held-out pairs each are enough once they have so many in all.
_ENOUGH_PAIRS, _FEWEST_BUSY_USERS = 10_000, 256
# What ranking costs one core, for each user and for each of their items.
_SECONDS_A_USER, _SECONDS_A_CELL = 2e-5, 1e-9


def user_count(held: HeldOut) -> int:
    return int(np.count_nonzero(np.diff(held.pairs[:, 0], prepend=-1)))


def fewest_for_rough_score(users: int, pairs: int) -> int:
    """Of so many users, who have so many held-out pairs in all."""
    return min(FEWEST_USERS, max(_FEWEST_BUSY_USERS, _ENOUGH_PAIRS * users // pairs))


def users_within(
    seconds: float, data: TrainingData, held: HeldOut, *, rough: bool = False
) -> int | None:
    """How many users of `held` can be ranked in about this time; None if all can.

    It follows from the data's size alone, so that every machine takes the same users.
    """
    if not isinstance(data, Interactions):
        return None
    everyone = user_count(held)
    fewest = fewest_for_rough_score(everyone, len(held.pairs)) if rough else FEWEST_USERS
    count = max(fewest, seconds / (_SECONDS_A_USER + _SECONDS_A_CELL * data.items))
    return int(count) if count < everyone else None


def of_some_users(held: HeldOut, count: int | None) -> HeldOut:
    """The pairs of so many users, drawn once and for all: a larger sample holds a smaller one."""
    if count is None:
        return held
    users, place = np.unique(held.pairs[:, 0], return_inverse=True)
    turn = np.random.default_rng(0).permutation(len(users))
    return HeldOut(held.pairs[turn[place] < count])
