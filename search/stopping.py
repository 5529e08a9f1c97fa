"""Successive halving across trials. It reads the trials' records, and keeps no state of its own."""

import math
from collections.abc import Iterable

from search.record import Record

# Rungs lie at 16, 32, 64, ... validations. Validations are spaced by steps, not epochs: a trial
# with large batches takes few steps an epoch, and would look slow beside the others.
FIRST_RUNG = 16
# A trial is not judged against fewer than this many others.
_MIN_PEERS = 2


def at_rung(validations: int) -> bool:
    return validations >= FIRST_RUNG and math.log2(validations / FIRST_RUNG).is_integer()


def falls_behind(record: Record, others: Iterable[Record]) -> bool:
    """Whether a trial that has just reached a rung is in the worse half of those that did.

    A trial that ran to its own end stands at every later rung with its final score.
    """
    length = len(record.curve)
    if not at_rung(length):
        return False

    def score(trial: Record) -> float:
        return max(value for _, value in trial.curve[:length])

    peers = [
        score(other)
        for other in others
        if other is not record
        and other.score is not None
        and (len(other.curve) >= length or other.reason in ("epochs", "patience"))
    ]
    own = score(record)
    return len(peers) >= _MIN_PEERS and sum(peer > own for peer in peers) > len(peers) / 2
