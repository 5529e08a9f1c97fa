"""What the search sends to a trial, and what comes back."""

import math
from dataclasses import dataclass

from search.budget import Budget
from search.record import Curve
from trainables.trainer import Recipe, Validation


@dataclass(frozen=True, kw_only=True)
class Assignment:
    recipe: Recipe
    threads: int
    budget: Budget
    # When to stop for others' sake, and how long to run at the most.
    deadline: float
    allowance: float = math.inf
    # The best finished trial's score: weights that cannot beat it are not worth sending.
    to_beat: float = -math.inf


@dataclass(frozen=True, kw_only=True)
class Progress:
    """What a trial did since its last report."""

    curve: Curve
    best: Validation | None = None
    weights: bytes | None = None
    seconds: float
    closing_seconds: float = 0.0
    validate_every: int = 1
    device: str
    ended: str | None = None
    error: str | None = None
