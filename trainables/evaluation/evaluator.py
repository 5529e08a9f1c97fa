"""Scores of held-out pairs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainables.data.dataset import HeldOut, Interactions, Pairs, TrainingData
from trainables.errors import DivergedError
from trainables.evaluation.metrics import Metric
from trainables.evaluation.ranking import Ranker
from trainables.scoring import Scorer

Scores = dict[str, float]
# Masks of the users and of the items that a model knows.
Known = tuple[NDArray[np.bool_], NDArray[np.bool_]]
JACKKNIFE_GROUPS = 50


@dataclass(frozen=True)
class Outcome:
    scores: Scores
    # Independent estimates of the objective, from the same users or edges whatever the model: the
    # spread of their differences is the noise in a comparison. Worked out only if asked for.
    samples: Callable[[], NDArray[np.float64]]
    # Of lists: for each item, how many of its held-out pairs they have.
    found: Callable[[], NDArray[np.float64]] = lambda: np.zeros(0)


Evaluator = Callable[[Scorer], Outcome]


def evaluator(
    data: TrainingData, held: HeldOut, metric: Metric, device: torch.device, seen: Pairs
) -> Evaluator:
    """For a model that was trained on `data`. Users are not offered what they have in `seen`."""
    if isinstance(data, Interactions):
        return RankingEvaluator(seen, held.pairs, data.trained(), metric, device)
    return LinkEvaluator(held, metric, device)


def findable(held: Pairs, known: Known) -> NDArray[np.bool_]:
    """Which pairs have a known user and a known item."""
    user, item = (np.isin(held[:, end], np.flatnonzero(known[end])) for end in (0, 1))
    return user & item


class RankingEvaluator:
    """Scores lists against held-out pairs, averaged over the users who have any.

    Only `known` items are ranked, and only for `known` users: that an item has no training pair
    would tell that it is an answer. Any other held-out pair is a miss, and still counts.
    """

    def __init__(
        self, seen: Pairs, held: Pairs, known: Known, metric: Metric, device: torch.device
    ) -> None:
        users, self.items = map(len, known)
        self.metric, self.formulas = metric, metric.formulas()
        asked, counts = np.unique(held[:, 0], return_counts=True)
        self.served = np.isin(asked, np.flatnonzero(known[0]))
        self.held = torch.tensor(counts[self.served], device=device)
        self.ranker = Ranker(asked[self.served], known[1], seen, metric.k, device)
        answers = held[findable(held, known)].astype(np.int64)
        # The last key is above every pair's, so that a search always lands on one.
        keys = np.append(np.sort(answers[:, 0] * self.items + answers[:, 1]), users * self.items)
        self.keys = torch.tensor(keys, device=device)

    def __call__(self, scorer: Scorer) -> Outcome:
        ranker, columns = self.ranker, []
        shown = self.keys.new_zeros(self.items + 1, dtype=torch.bool)
        found = self.keys.new_zeros(self.items + 1, dtype=torch.float64)
        parts = ranker.users.split(ranker.chunk), self.held.split(ranker.chunk)
        for (lists, scores), users, held in zip(ranker.chunks(scorer), *parts, strict=True):
            _require_numbers(scores)
            keys = users[:, None] * self.items + lists
            hits = (
                (self.keys[torch.searchsorted(self.keys, keys)] == keys) & (lists >= 0)
            ).double()
            columns.append(torch.stack([f(hits, held, ranker.k) for f in self.formulas.values()]))
            shown.index_fill_(0, lists.flatten() + 1, True)
            found.index_add_(0, lists.flatten() + 1, hits.flatten())
        values = dict(zip(self.formulas, torch.cat(columns, 1).cpu().numpy(), strict=True))
        means = {name: float(row.sum()) / len(self.served) for name, row in values.items()}
        samples = np.zeros(len(self.served))
        samples[self.served] = values[self.metric.name]
        coverage = int(shown[1:].sum()) / ranker.items
        means[f"coverage@{ranker.k}"] = coverage
        return Outcome(means, lambda: samples, lambda: found[1:].cpu().numpy())


class LinkEvaluator:
    """Scores held-out edges against their fixed non-edges."""

    def __init__(self, held: HeldOut, metric: Metric, device: torch.device) -> None:
        self.metric, self.formulas = metric, metric.formulas()
        self.pairs = as_columns(np.concatenate([held.pairs, held.negatives]), device)
        self.sizes, self.each = [len(held.pairs), len(held.negatives)], held.each

    def __call__(self, scorer: Scorer) -> Outcome:
        return self.of(scorer.pairs(*self.pairs))

    def of(self, found: Tensor) -> Outcome:
        """Given the scores of `pairs`."""
        _require_numbers(found)
        rows = (self.sizes[0], -1) if self.each else (-1,)
        positive, negative = (part.view(rows).sort() for part in found.split(self.sizes))
        values = {
            name: f(positive.values, negative.values, self.metric.k)
            for name, f in self.formulas.items()
        }
        scores = {name: own.mean().item() for name, own in values.items()}
        if self.each:  # the edges share nothing
            return Outcome(scores, lambda: values[self.metric.name].flatten().cpu().numpy())
        return Outcome(scores, lambda: self._jackknife(positive, negative))

    def _jackknife(self, *sides: tuple[Tensor, Tensor]) -> NDArray[np.float64]:
        """Edges are all set against the same non-edges, so groups of both are left out in turn."""
        groups = min(JACKKNIFE_GROUPS, *(len(scores) for scores, _ in sides))
        formula, rng = self.formulas[self.metric.name], np.random.default_rng(0)
        dealt = [
            (scores, torch.tensor(rng.permutation(len(scores)) % groups).to(order)[order])
            for scores, order in sides
        ]

        def without(left_out: int) -> float:
            positive, negative = (scores[group != left_out] for scores, group in dealt)
            return formula(positive, negative, self.metric.k).mean().item()

        return groups * without(-1) - (groups - 1) * np.array(list(map(without, range(groups))))


def as_columns(pairs: Pairs, device: torch.device) -> Tensor:
    return torch.tensor(pairs.T, dtype=torch.int64, device=device).contiguous()


def _require_numbers(scores: Tensor) -> None:
    if scores.isnan().any():
        raise DivergedError("the model diverged: some of its scores are not numbers")
