"""Boosted trees over pair features, which learn where a random walk misjudges links."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from trainables.data.dataset import Network
from trainables.evaluation.metrics import Metric
from trainables.model import Model
from trainables.ops.forest import MOST_LEAVES, Forest, Table
from trainables.ops.pair_features import Content, PairFeatures
from trainables.ops.paths import walk_seconds
from trainables.ops.proposal import Proposal
from trainables.params import Choice, InScorer, Params, Range, Value
from trainables.reuse import reused
from trainables.scoring import Computed, Shortlisted

# What growing a tree costs a core, for each example.
_SECONDS_A_ROW = 1.2e-7
# How long the walks of a trial may take, for each length: the first steps tell the most.
_WALKING_SECONDS = {24: 5, 12: 6, 6: 8, 4: 12, 3: 18, 2: 0}
_MOST_FOLDS = 24


class TreesParams(Params):
    trees: Annotated[
        int,
        Field(ge=1, le=10_000, description="how many trees are grown"),
        Range(60, 300, log=True),
    ] = 120
    leaves: Annotated[
        int, Field(ge=2, le=MOST_LEAVES, description="leaves of each tree"), Range(6, 32, log=True)
    ] = 16
    shrinkage: Annotated[
        float, Field(gt=0, le=1, description="multiplies each tree"), Range(0.04, 0.2, log=True)
    ] = 0.1
    leaf_size: Annotated[
        int, Field(ge=1, description="the fewest examples in a leaf"), Range(20, 400, log=True)
    ] = 100
    column_share: Annotated[
        float, Field(gt=0, le=1, description="share of the features that a split may choose from")
    ] = 0.3
    steps: Annotated[
        int,
        Field(ge=2, le=64, description="the longest walk; 2 costs no pass over the graph"),
        Choice((6, 12, 24)),
    ] = 12
    hidden_share: Annotated[
        float, Field(gt=0, le=0.5, description="share of the edges that a fold hides")
    ] = 0.1
    examples: Annotated[
        int, Field(ge=1, description=f"hidden edges to learn from, in up to {_MOST_FOLDS} folds")
    ] = 10_000
    non_edges: Annotated[int, Field(ge=1, description="pairs drawn for each hidden edge")] = 6
    isolated: Annotated[
        float,
        Field(description="added to the score for each of the two nodes that has no edge"),
        Range(-6, 3),
        InScorer(),
    ] = 0.0
    shortlist: Annotated[
        int, Field(ge=1, description="nodes that each guide offers for a node's list")
    ] = 100

    # From benchmarks/link_presets.py.
    presets = (
        {"steps": 24},
        {"steps": 24, "leaves": 8, "leaf_size": 200},
        {"leaves": 28, "shrinkage": 0.06, "leaf_size": 50},
    )


class Trees(Model):
    """A score is the log of the odds that `Proposal` draws the pair, plus the trees' sum.

    The trees tell hidden edges from that proposal's draws, and so learn the ratio of the two
    densities. The score then ranks an edge among random pairs and among near ones alike.
    """

    task = "link"
    Params = TreesParams
    uses_device = False
    seeded = True
    params: TreesParams
    data: Network

    def __init__(self, params: TreesParams, data: Network, rng: torch.Generator) -> None:
        super().__init__(params, data, rng)
        self.forest = Forest(params.trees, params.leaves)

    @classmethod
    def dense_values(cls, params: TreesParams, data: Network) -> int:
        rows = params.examples * (1 + params.non_edges) + 2 * len(data.valid.pairs)
        return 250 * rows + (400 if data.featureless else 900) * data.nodes + 40 * len(data.train)

    @classmethod
    def core_seconds(cls, params: TreesParams, data: Network) -> float:
        growing = _SECONDS_A_ROW * params.trees * params.examples * (1 + params.non_edges)
        graphs = (1 + _folds(params, data)[1]) * (1e-6 * len(data.train) + 2e-6 * data.nodes)
        scoring = 5e-6 * (len(data.valid.pairs) + len(data.valid.negatives))
        return growing + graphs + scoring + _walking_seconds(params, data)

    @classmethod
    def settings_on(cls, data: Network, metric: Metric, *, once: bool = False) -> dict[str, Value]:
        longest = max(
            steps
            for steps, most in _WALKING_SECONDS.items()
            if _walking_seconds(TreesParams(steps=steps), data) <= most
        )
        return {} if longest == max(_WALKING_SECONDS) else {"steps": longest}

    def steps(self) -> Iterator[Tensor]:
        params, seed = self.params, self.rng.initial_seed()
        key = seed, params.steps, params.hidden_share, params.examples, params.non_edges
        table, labels = reused(self.data, "examples", key, self._examples)
        if not labels.all():  # a graph with every edge has nothing to tell them from
            self.forest.grow(
                table,
                labels,
                learning_rate=params.shrinkage,
                min_samples_leaf=params.leaf_size,
                max_features=params.column_share,
                l2_regularization=1.0,
                random_state=seed % 2**32,
            )
        yield torch.zeros(())

    def scorer(self) -> Shortlisted:
        params, data, content = self.params, self.data, self._content()
        features = reused(
            data,
            "pairs",
            params.steps,
            lambda: PairFeatures(data.train, data, content, params.steps),
        )
        proposal, predict = Proposal(features, data.train), self.forest.predictor()
        alone = params.isolated * data.isolated()

        def score(users: Tensor, items: Tensor) -> Tensor:
            a, b = users.cpu().numpy(), items.cpu().numpy()
            table, walks = features(a, b)
            scores = np.log(proposal.odds(a, b, walks)) + predict(table) + alone[a] + alone[b]
            return torch.from_numpy(scores).to(users.device, torch.get_default_dtype())

        guides = [Computed(proposal.columns), *([content.cosine] if content else [])]
        return Shortlisted(score, guides, params.shortlist, features.neighbours.links, data.left)

    def _content(self) -> Content | None:
        return reused(self.data, "content", (), lambda: Content.of(self.data))

    def _examples(self) -> tuple[Table, NDArray[np.bool_]]:
        """Each fold hides some edges, and describes them and its non-edges by the other edges."""
        params, data, edges = self.params, self.data, self.data.train
        rng = np.random.default_rng(self.rng.initial_seed())
        hidden, folds = _folds(params, data)
        tables, labels, order = [], [], rng.permutation(real := data.real_edges())
        for _ in range(folds):
            if len(order) < hidden:
                order = rng.permutation(real)
            fold, order = order[:hidden], order[hidden:]
            features = PairFeatures(np.delete(edges, fold, 0), data, self._content(), params.steps)
            wanted = edges[fold[: params.examples]]
            drawn = Proposal(features, edges).draw(params.non_edges * len(wanted), rng)
            tables.append(features(*np.concatenate([wanted, drawn]).T)[0])
            labels.append(np.arange(len(tables[-1])) < len(wanted))
        return np.concatenate(tables), np.concatenate(labels)


def _folds(params: TreesParams, data: Network) -> tuple[int, int]:
    """How many edges each hides, and how many there are."""
    hidden = max(1, int(params.hidden_share * data.train_size))
    return hidden, min(_MOST_FOLDS, max(1, round(params.examples / hidden)))


def _walking_seconds(params: TreesParams, data: Network) -> float:
    hidden, folds = _folds(params, data)
    step = folds * walk_seconds(data, 2 * min(hidden, params.examples))
    step += walk_seconds(data, len(data.valid.pairs) + len(data.valid.negatives))
    return step * params.steps * (params.steps > 2)


MODEL = Trees
