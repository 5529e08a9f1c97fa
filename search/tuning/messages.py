"""What the search sends to a trial, and what comes back.

Tune takes the `repr` of every result, which for a large model's bytes would take many seconds.
"""

import math
from collections.abc import Buffer, Mapping
from dataclasses import dataclass, field

from search.tuning.pruner import Pruner, TimeLimit
from trainables.params import Range
from trainables.training.trainer import Curve, Recipe, Validation


@dataclass(frozen=True, kw_only=True)
class TrialSpec:
    recipe: Recipe
    threads: int
    time_limit: TimeLimit
    pruner: Pruner
    # The size of its level's sample, if that is smaller than the recipe's.
    few_users: int | None = None
    # Its model's best score at its level. A run that passes it is scored on the recipe's users.
    to_confirm: float = -math.inf
    # From this score on, these parameters are tuned on the trained model.
    to_tune: float = -math.inf
    in_scorer: Mapping[str, Range] = field(default_factory=dict)
    # A run that scores less will hardly be promoted, so it is paused without a checkpoint.
    to_resume: float = -math.inf
    # It is validated as often as is cheap, and not at fixed steps.
    paced: bool = False
    # A step or a validation that takes longer has hung.
    longest_call: float = math.inf
    # Weights that score less are not worth sending.
    to_keep: float = -math.inf
    # From this score on it leads its model, and so is worth saving often.
    to_lead: float = -math.inf
    checkpoint: bytes | None = field(default=None, repr=False)
    # The checkpoint's validations were taken by a rule that has since changed.
    outdated: bool = False
    # Weights that need only be validated, and how long they were trained.
    trained: tuple[bytes, Validation] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class TrialReport:
    """What a trial did since its last report."""

    # The validations from number `offset` on.
    curve: Curve = field(default_factory=list)
    offset: int = 0
    best: Validation | None = None
    # In the last report: its score on its level's users, and the values tuned in the scorer.
    level_score: float | None = None
    tuned: dict[str, float] = field(default_factory=dict)
    weights: bytes | None = field(default=None, repr=False)
    # Ray passes a `PickleBuffer` through shared memory, and copies `bytes` several times.
    checkpoint: Buffer | None = field(default=None, repr=False)
    seconds: float
    closing_seconds: float = 0.0
    step_seconds: float = 0.0
    validate_every: int = 1
    device: str = "cpu"
    node: str = ""
    gpus: list[str] = field(default_factory=list)
    ended: str | None = None
    error: str | None = None
