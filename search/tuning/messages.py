"""What the search sends to a trial, and what comes back."""

import math
from dataclasses import dataclass, field

from search.tuning.pruner import Pruner, TimeLimit
from trainables.training.trainer import Curve, Recipe, Validation


@dataclass(frozen=True, kw_only=True)
class TrialSpec:
    recipe: Recipe
    threads: int
    time_limit: TimeLimit
    pruner: Pruner
    # A step or a validation that takes longer has hung.
    longest_call: float = math.inf
    # Weights that score less are not worth sending.
    to_keep: float = -math.inf
    # From this score on it leads its model, and so is worth saving often.
    to_lead: float = -math.inf
    checkpoint: bytes | None = None
    # The checkpoint's validations were taken by a rule that has since changed.
    outdated: bool = False
    # Weights that need only be validated, and how long they were trained.
    trained: tuple[bytes, Validation] | None = None


@dataclass(frozen=True, kw_only=True)
class TrialReport:
    """What a trial did since its last report."""

    # The validations from number `offset` on.
    curve: Curve = field(default_factory=list)
    offset: int = 0
    best: Validation | None = None
    weights: bytes | None = None
    checkpoint: bytes | None = None
    seconds: float
    closing_seconds: float = 0.0
    validate_every: int = 1
    device: str = "cpu"
    node: str = ""
    gpus: list[str] = field(default_factory=list)
    ended: str | None = None
    error: str | None = None
