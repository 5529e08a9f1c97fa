"""Choosing a blend's weights on the validation part."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from trainables.data.dataset import Interactions, Network, TrainingData
from trainables.evaluation.evaluator import LinkEvaluator
from trainables.evaluation.link_lists import judged
from trainables.evaluation.metrics import Metric, ndcg
from trainables.graph import ones_at
from trainables.scoring import Scorer, few_users
from trainables.training.blend import mixed_links, spread

# So many settle a handful of weights, and on large data cost a part of one validation.
_USERS = 4096
# Of a graph: so many nodes, or fewer if they would make over so many pairs.
_NODES, _FEWEST_NODES, _NODE_PAIRS = 1000, 100, 10**8
_CANDIDATES = 60
_SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_ROUNDS = 2
# How good some weights are.
Worth = Callable[[Tensor], float]


def choose_weights(
    scorers: Sequence[Scorer], data: TrainingData, metric: Metric, device: torch.device
) -> list[float]:
    """Weights that sum to 1, by coordinate ascent from the first scorer alone."""
    if isinstance(data, Network):
        units, worth = _of_links(scorers, data, metric, device)
    else:
        assert isinstance(data, Interactions)
        units, worth = _of_users(scorers, data, metric, device)
    alone = torch.eye(len(scorers)).to(units)
    shares = alone[0]
    for _, own in product(range(_ROUNDS), alone.roll(-1, 0)):
        if (others := shares * (1 - own)).any():
            tried = (others / others.sum() * (1 - share) + own * share for share in _SHARES)
            shares = max([shares, *tried], key=lambda one: worth(one / units))
    weights = shares / units
    return [float(f"{weight:.3g}") for weight in (weights / weights.sum()).tolist()]


def _of_users(
    scorers: Sequence[Scorer], data: Interactions, metric: Metric, device: torch.device
) -> tuple[Tensor, Worth]:
    depth = min(max(_CANDIDATES, metric.k), data.items)
    scores, hits, barred, held = _candidates(scorers, data, depth, device)
    formula = metric.formulas()[metric.name]
    # How far each member's leading scores lie apart: in these units, equal shares have equal say.
    leading = scores.masked_fill(barred, scores.min()).topk(depth).values
    units = leading.std(2, correction=0).mean(1).clamp_(min=1e-6)

    def worth(weights: Tensor) -> float:
        found = _found(weights, scores, hits, barred, depth)
        # The metric alone is a staircase, whose chance steps the weights would follow.
        both = formula(found[:, : metric.k], held, min(metric.k, depth)) + ndcg(found, held, depth)
        return float(both.mean())

    return units, worth


def _of_links(
    scorers: Sequence[Scorer], data: Network, metric: Metric, device: torch.device
) -> tuple[Tensor, Worth]:
    """The objective and the nodes' lists count alike, by their log-odds: a gain in one alone is
    often chance, and a good AUC can hide poor lists.
    """
    scores, hits, barred, held = _link_candidates(scorers, data, device)
    evaluate = LinkEvaluator(
        data.valid, Metric.parse("link") if metric.of_lists else metric, device
    )
    pairs = torch.stack([one.pairs(*evaluate.pairs) for one in scorers])
    depth = min(max(_CANDIDATES, metric.k), scores.shape[2])

    def worth(weights: Tensor) -> float:
        found = _found(weights, scores, hits, barred, depth)
        if metric.of_lists:
            formula = metric.formulas()[metric.name]
            objective = float(formula(found[:, : metric.k], held, min(metric.k, depth)).mean())
        else:
            objective = evaluate.of(weights @ pairs).scores[metric.name]
        both = torch.tensor([objective, float(ndcg(found, held, depth).mean())])
        return float(both.logit(1e-6).sum())

    return pairs.std(1).clamp_(min=1e-6), worth


def _found(weights: Tensor, scores: Tensor, hits: Tensor, barred: Tensor, depth: int) -> Tensor:
    """The hits down each list."""
    mixed = torch.tensordot(weights, scores, 1).masked_fill_(barred, -math.inf)
    return hits.gather(1, mixed.topk(depth).indices)


def _link_candidates(
    scorers: Sequence[Scorer], data: Network, device: torch.device
) -> tuple[Tensor, ...]:
    """As `_candidates`, from the shortlists that the blend would have."""
    blend = mixed_links(scorers, [1] * len(scorers), data)
    links = judged(data, data.valid.pairs, objective=False)
    wanted = ones_at(links, data.nodes, data.nodes)
    nodes = np.random.default_rng(0).permutation(np.unique(links[:, 0]))
    nodes = nodes[: max(_FEWEST_NODES, min(_NODES, _NODE_PAIRS // data.nodes))]
    parts = []
    for few in torch.tensor(nodes, device=device).long().split(few_users(device, data.nodes)):
        _, items, listed = blend.shortlists(few)
        held = torch.tensor(wanted[few.tolist()].toarray(), device=device)
        ends = few[:, None].expand_as(items)[listed], items[listed]
        blank = held.new_zeros(items.shape)
        scores = torch.stack([blank.masked_scatter(listed, one.pairs(*ends)) for one in scorers], 1)
        parts.append((scores, held.gather(1, items) * listed, ~listed, held.sum(1).long()))
    scores, *rest = map(torch.cat, zip(*parts, strict=True))
    return scores.transpose(0, 1).contiguous(), *rest


def _candidates(
    scorers: Sequence[Scorer], data: Interactions, depth: int, device: torch.device
) -> tuple[Tensor, ...]:
    """For a sample of users, each member's leading items.

    Returns all members' scores of them, which are hits, which are repeats or already seen, and how
    many items each user has held out.
    """
    seen, wanted = (ones_at(p, data.users, data.items) for p in (data.train, data.valid.pairs))
    known_users, known_items = data.trained()
    unknown = torch.tensor(~known_items, device=device)
    users = np.unique(data.valid.pairs[:, 0])
    users = np.random.default_rng(0).permutation(users[known_users[users]])
    users = np.sort(users[: _USERS * _CANDIDATES // max(depth, _CANDIDATES)])
    parts = []
    count = few_users(device, len(scorers) * max(data.users, data.items))
    for few in torch.tensor(users, device=device).split(count):
        had, held = (torch.tensor(m[few.tolist()].toarray(), device=device) for m in (seen, wanted))
        had = had + unknown  # as in validation, only items with a training pair are ranked
        columns = (scorer.columns(few) for scorer in scorers)
        rows = torch.stack([(part / spread(part)).T for part in columns])
        leading = rows.masked_fill(had > 0, -math.inf).topk(depth).indices
        items = torch.cat(list(leading), 1).sort().values
        barred = (items.diff(prepend=items[:, :1] - 1) == 0) | (had.gather(1, items) > 0)
        scores = rows.gather(2, items.expand(len(rows), -1, -1)).transpose(0, 1)
        parts.append((scores, held.gather(1, items) * ~barred, barred, held.sum(1).long()))
    scores, *rest = map(torch.cat, zip(*parts, strict=True))
    return scores.transpose(0, 1).contiguous(), *rest
