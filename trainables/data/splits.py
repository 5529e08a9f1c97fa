"""Which part each pair goes to: 0 for train, 1 for validation, 2 for test."""

from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from trainables.data.dataset import Pairs
from trainables.data.holdout import Holdout
from trainables.data.source import Source
from trainables.data.times import DAY, Times, as_seconds, end_of

Parts = NDArray[np.int8]
# A cut in time must leave this many held-out users with a history, or this share of all users.
_ENOUGH_USERS, _ENOUGH_SHARE = 100, 0.25


def deal(
    pairs: Pairs, times: NDArray[np.float64] | None, source: Source, *, graph: bool = False
) -> Parts:
    """`pairs` are distinct and sorted, so the order of a file's rows decides nothing."""
    if source.holdout and times is not None:
        return _by_holdout(as_seconds(times), Holdout.parse(source.holdout))
    rng = np.random.default_rng(source.split_seed)
    _, valid_share, test_share = source.ratios
    if source.split in ("random", "time"):
        valid, test = (int(len(pairs) * share + 1e-6) for share in (valid_share, test_share))
        if times is None or source.split == "random":
            sizes = [len(pairs) - valid - test, valid, test]
            return rng.permutation(np.repeat(np.arange(3, dtype=np.int8), sizes))
        order, parts = rng.permutation(len(pairs)), np.empty(len(pairs), np.int8)
        shuffled = times[order]
        parts[order] = _latest(shuffled, valid + test).astype(np.int8) + _latest(shuffled, test)
        return parts

    order = _chronological(len(pairs), times, rng)
    owners = _owners(pairs, times, graph)
    order = order[np.argsort(owners[order], kind="stable")]
    user, degree = owners[order], np.bincount(owners)
    if source.split == "leave-one-out":
        tests = (degree >= 3).astype(int)
        held = 2 * tests
    else:
        # Rounded at random, so that small users are held out at the same rate as large ones.
        luck = rng.random(len(degree))
        held = np.minimum((degree * (valid_share + test_share) + luck).astype(int), degree - 1)
        tests = (held * test_share / (valid_share + test_share) + rng.random(len(degree))).astype(
            int
        )
    from_end = degree.cumsum()[user] - np.arange(len(pairs))
    parts = np.empty(len(pairs), np.int8)
    parts[order] = (from_end <= held[user]).astype(np.int8) + (from_end <= tests[user])
    return parts


def _by_holdout(times: Times, holdout: Holdout) -> Parts:
    if holdout.dated:
        return (times >= holdout.valid).astype(np.int8) + (times >= holdout.test)
    age = end_of(times) - times if len(times) else times
    return (age < holdout.valid + holdout.test).astype(np.int8) + (age < holdout.test)


def span_text(times: Times) -> str:
    """What `--holdout` has to cut."""
    seconds = as_seconds(times)
    ends = np.clip([seconds.min(), end_of(seconds)], -1e10, 1e11)
    first, last = (datetime.fromtimestamp(end, UTC).date() for end in ends)
    return f"the times run from {first} to {last} (UTC), {np.ptp(ends) / DAY:,.1f} days"


def carve(count: int, source: Source) -> Parts:
    """Validation out of a given train file."""
    valid = int(count * source.ratios[1] + 1e-6)
    in_order = np.repeat(np.arange(2, dtype=np.int8), [count - valid, valid])
    return np.random.default_rng(source.split_seed).permutation(in_order)


def settle_split(
    pairs: Pairs, times: NDArray[np.float64] | None, source: Source, *, graph: bool = False
) -> tuple[str, str | None]:
    """The kind of split for a file that was given none, and the reason if it needs one."""
    if times is None or not len(times) or times.min() == times.max():
        return "random", None
    part = deal(pairs, times, source.model_copy(update={"split": "time"}))
    owners = _owners(pairs, times, graph)

    def present(ids: NDArray[np.int32]) -> NDArray[np.bool_]:
        return np.bincount(ids.ravel(), minlength=pairs.max() + 1) > 0

    trained = present((pairs if graph else owners)[part == 0])
    fewest = min(int((present(owners[part == held]) & trained).sum()) for held in (1, 2))
    if fewest >= min(_ENOUGH_USERS, _ENOUGH_SHARE * present(owners).sum()):
        return "time", "split by time, since the file has times; --split random ignores them"
    who = "node" if graph else "user"
    return "latest", (
        f"each {who}'s latest pairs are held out: one cut in time would leave only {fewest:,} "
        f"held-out {who}s with a history"
    )


def _owners(pairs: Pairs, times: NDArray[np.float64] | None, graph: bool) -> NDArray[np.int32]:
    """Whose each pair is: the user's or, in a graph with one side, the newer node's."""
    if not graph or times is None or not len(pairs):
        return pairs[:, 0]
    arrived = np.full(pairs.max() + 1, np.inf)
    np.minimum.at(arrived, pairs.ravel(), times.repeat(2))
    return np.where(arrived[pairs[:, 1]] > arrived[pairs[:, 0]], pairs[:, 1], pairs[:, 0])


def _latest(times: NDArray[np.float64], count: int) -> NDArray[np.bool_]:
    """Which would come last in a stable sort, without the cost of one."""
    if not count:
        return np.zeros(len(times), bool)
    cut = np.partition(times, -count)[-count]
    late = times > cut
    late[np.flatnonzero(times == cut)[late.sum() - count :]] = True
    return late


def _chronological(
    count: int, times: NDArray[np.float64] | None, rng: np.random.Generator
) -> NDArray[np.int64]:
    """An order by time, with ties, or everything if there are no times, in random order."""
    order = rng.permutation(count)
    return order if times is None else order[np.argsort(times[order], kind="stable")]
